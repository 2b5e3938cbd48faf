# The pod in which peer.py runs, the subscriber's address, and the producer's password.
apiVersion: v1
kind: ServiceAccount
metadata: {name: peer}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Pod
metadata: {name: peer, labels: {app: peer}}
spec:
  serviceAccountName: peer
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: peer
    image: $image
    imagePullPolicy: IfNotPresent
    # All traffic ends after an hour, whatever becomes of the test.
    command: [sleep, "3600"]
    resources: {requests: {cpu: 100m, memory: 64Mi}}
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: peer}
spec:
  selector: {app: peer}
  ports:
  - {name: http, port: 80, targetPort: 8888}
  # Nothing listens here, so it stands for a store that is down.
  - {name: redis, port: 6379}
---
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {password: "$password"}
