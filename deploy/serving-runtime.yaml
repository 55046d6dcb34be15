# Oarlock as a runtime of KServe. UNTESTED: no Kubernetes cluster has applied this file.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: oarlock
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - name: paddle
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: oarlock-server # Built from the Dockerfile beside this file, and pushed to your registry.
      args: ["{{.Name}}=/mnt/models", "--port=8080", "--grpc-port=8081", "--grace=25"]
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
      resources: # The server runs a clone for each whole CPU of the limit.
        requests: {cpu: "2", memory: 2Gi}
        limits: {cpu: "2", memory: 2Gi}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        runAsNonRoot: true
