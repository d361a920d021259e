# One run on a Ray cluster of its own, for KubeRay 1.6 or later. For a lasting cluster, make `rayClusterSpec` the
# `spec` of a RayCluster.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rondel-cartpole
spec:
  # The folder goes with the head's pod, and the database keeps the run. To continue it, apply this file with
  #   rondel resume cartpole --run cartpole --ray-address auto --db postgresql://rondel@postgres/rondel
  entrypoint: rondel run cartpole --rounds 5 --out cartpole --ray-address auto --db postgresql://rondel@postgres/rondel
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: 2.61.0
    # KubeRay makes the token, and gives it to each pod.
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: &pod {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: head
              image: rondel:0.1.0
              env:
                - name: PGPASSWORD
                  valueFrom: {secretKeyRef: {name: rondel-database, key: password}}
              resources:
                limits: {cpu: "2", memory: 4Gi}
              securityContext: &container {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *pod
            containers:
              - name: worker
                image: rondel:0.1.0
                resources:
                  limits: {cpu: "2", memory: 4Gi}
                securityContext: *container
