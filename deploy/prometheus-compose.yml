# Scrapes the service of compose.yaml, whose setup step writes the token and the certificate.
global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: rondel
    scheme: https
    authorization:
      credentials_file: scrape/token
    tls_config:
      ca_file: scrape/cert.pem
      # Every certificate that Rondel makes has this name, whichever replica shows it.
      server_name: rondel
    static_configs:
      - targets: ["service:8470"]
