# Scrapes a Rondel on this machine that was started with `--set service.http_port=8470`,
# or with `rondel serve --http-port 8470`. Each start makes a new token, so write it beside this file:
#   jq -r .token runs/NAME/endpoints.json > deploy/token
rule_files: [alerts.yml]
scrape_configs:
  - job_name: rondel
    scrape_interval: 5s
    authorization:
      credentials_file: token
    static_configs:
      - targets: ["127.0.0.1:8470"]
