apiVersion: apps/v1
kind: StatefulSet
metadata: {name: orders}
spec:
  replicas: 1
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {app: orders}}
    spec:
      containers:
        - name: orders
          image: example.com/shop:{{ .Chart.AppVersion }}
          command: [sh, /shop.sh, orders]
          env: [{name: GREETING, valueFrom: {secretKeyRef: {name: settings, key: greeting}}}]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Mi}}
        storageClassName: {{ .Values.storageClass }}
---
apiVersion: v1
kind: Service
metadata: {name: orders}
spec:
  type: LoadBalancer
  selector: {app: orders}
  ports: [{port: 81, targetPort: 8080}]
