# profd on every node. Load the image that `make image` builds into your registry, and name it below.
# To ask: kubectl exec -n kube-system POD -- profctl explain
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: profd
  namespace: kube-system
spec:
  selector:
    matchLabels: { app: profd }
  template:
    metadata:
      labels: { app: profd }
    spec:
      hostPID: true
      hostNetwork: true # For the node's interfaces, and the kernel's news of CPUs and modules.
      priorityClassName: system-node-critical # So that it outlives an OOM kill, and can tell of it.
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: profd
          image: localhost/profd:latest
          imagePullPolicy: IfNotPresent
          securityContext:
            # Kubernetes gives no other container the node's cgroup namespace.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests: { cpu: 10m, memory: 64Mi }
          volumeMounts:
            - { name: history, mountPath: /var/lib/profd }
            - { name: socket, mountPath: /run/profd }
            - { name: config, mountPath: /etc/profd, readOnly: true }
            - { name: exports, mountPath: /var/tmp }
      volumes:
        - { name: history, hostPath: { path: /var/lib/profd, type: DirectoryOrCreate } }
        - { name: socket, hostPath: { path: /run/profd, type: DirectoryOrCreate } }
        - { name: config, hostPath: { path: /etc/profd, type: DirectoryOrCreate } }
        - { name: exports, emptyDir: {} }
