# Runs all_reduce_perf on two nodes with eight GPUs each. It has not run on a real cluster.
#
#   kubectl create secret generic lockstep-token --from-file=token=<(openssl rand -hex 16 | tr -d '\n')
#   kubectl apply -f all-reduce.yaml
#   kubectl logs -f -l job-name=all-reduce,batch.kubernetes.io/job-completion-index=0
#
# For more nodes, raise completions, parallelism and WORLD_SIZE together.

# Gives each pod the name all-reduce-INDEX.all-reduce.
apiVersion: v1
kind: Service
metadata:
  name: all-reduce
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: all-reduce
---
apiVersion: batch/v1
kind: Job
metadata:
  name: all-reduce
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # A pod that started again could not rejoin the others.
  backoffLimit: 0
  template:
    spec:
      subdomain: all-reduce
      restartPolicy: Never
      containers:
        - name: perf
          # Your own image, with Lockstep and NCCL.
          image: registry.example.com/lockstep:latest
          command: ["all_reduce_perf", "-b", "8", "-e", "8G", "-f", "2", "-g", "8"]
          env:
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: WORLD_SIZE
              value: "2"
            - name: MASTER_ADDR
              value: "all-reduce-0.all-reduce"
            # Pods may start minutes apart, as they pull the image.
            - name: LOCKSTEP_TIMEOUT
              value: "600"
            - name: LOCKSTEP_TOKEN
              valueFrom:
                secretKeyRef:
                  name: lockstep-token
                  key: token
          resources:
            # Add your cluster's RDMA devices, or NCCL falls back on sockets.
            limits:
              nvidia.com/gpu: 8
          volumeMounts:
            - name: shared-memory
              mountPath: /dev/shm
      volumes:
        # A container's own 64 MiB are too few for NCCL.
        - name: shared-memory
          emptyDir:
            medium: Memory
