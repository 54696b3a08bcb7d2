# One run under the Dask operator, which starts the cluster and removes it when the run has succeeded.
# Set the image and the two URLs, then:
#   kubectl create secret generic daskpart-s3 --from-env-file=s3.env    # The AWS_* variables.
#   kubectl apply --filename job.yaml
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: daskpart
spec:
  job:
    spec:
      restartPolicy: OnFailure # The same command continues from its finished stages.
      containers:
        - name: driver
          image: &image REGISTRY/daskpart
          command: [daskpart, partition, "s3://BUCKET/graph", "s3://BUCKET/parts"]
          args: [--parts, "8", --workers, "4", --scheduler, $(DASK_SCHEDULER_ADDRESS)]
          envFrom: &keys
            - secretRef: {name: daskpart-s3}
          resources: &size # The driver holds the per-node state, as a worker does.
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi}
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          containers:
            - name: worker
              image: *image
              command: [dask, worker, --host, $(POD_IP), --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              args: [--name, $(DASK_WORKER_NAME), --nthreads, "4", --memory-limit, 16GiB]
              env:
                - name: POD_IP
                  valueFrom: {fieldRef: {fieldPath: status.podIP}}
              envFrom: *keys
              resources: *size
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              command: [dask, scheduler, --host, $(POD_IP), --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              env:
                - name: POD_IP
                  valueFrom: {fieldRef: {fieldPath: status.podIP}}
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              readinessProbe:
                tcpSocket: {port: tcp-comm}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: daskpart, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
---
# Dask runs whatever code reaches it, so only this job's pods may. It needs a network plugin that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: daskpart
spec:
  podSelector: &own
    matchLabels: {dask.org/cluster-name: daskpart}
  ingress:
    - from:
        - podSelector: *own
