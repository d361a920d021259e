# Two replicas of the service. They need a PostgreSQL and two Secrets: see docs/deploying.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rondel
spec:
  replicas: 2
  selector:
    matchLabels: {app: rondel}
  template:
    metadata:
      labels: {app: rondel}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: rondel}
      containers:
        - name: service
          image: rondel:0.1.0
          command: [rondel, serve]
          args:
            - --db=postgresql://rondel@postgres/rondel
            - --credentials=/credentials
            - --host=0.0.0.0
            # Clients fail over from one replica to another by these addresses.
            - --name=$(POD_IP)
            - --http-port=8470
            - --grpc-port=8471
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: rondel-database, key: password}}
          ports:
            - {name: https, containerPort: 8470}
            - {name: grpc, containerPort: 8471}
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - name: credentials
          secret: {secretName: rondel-credentials, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: rondel
spec:
  selector: {app: rondel}
  ports:
    - {name: https, port: 8470}
    - {name: grpc, port: 8471}
