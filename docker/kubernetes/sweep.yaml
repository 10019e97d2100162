# A sweep with one pod for each point. Apply volume.yaml first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: torchmfc-sweep
data:
  sweep.toml: |
    problem = "price-impact"
    [flags]
    embedding = ["none", "moments"]
    seed = [1, 2, 3]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: torchmfc-sweep
spec:
  completionMode: Indexed
  completions: 6 # torchmfc sweep sweep.toml --list | wc -l
  parallelism: 2
  backoffLimitPerIndex: 2 # for failures that another node may not have: a crash, device, memory, storage
  podReplacementPolicy: Failed # a run folder takes one writer at a time
  podFailurePolicy:
    rules:
      # Evicted, stopped by a signal or out of time: the next pod resumes, and no try is counted.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: Ignore
        onExitCodes: {containerName: torchmfc, operator: In, values: [75, 129, 130, 138, 143]}
      # Bad input or divergence would only happen again.
      - action: FailIndex
        onExitCodes: {containerName: torchmfc, operator: In, values: [2, 3]}
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 60 # time to save after SIGTERM
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: torchmfc
          image: torchmfc:cuda # push yours, and name it here
          args: [sweep, /sweep/sweep.toml, --out, /runs/sweep, --device, cuda, --threads, "2", --log-format, json, --json]
          env:
            - {name: TORCHMFC_CACHE, value: /runs/.cache/torchmfc} # keeps the compiled kernels for the next pod
          resources:
            requests: {cpu: "2", memory: 8Gi} # as many CPUs as --threads
            limits: {memory: 8Gi, nvidia.com/gpu: "1"}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runs, mountPath: /runs}
            - {name: sweep, mountPath: /sweep, readOnly: true}
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: torchmfc-runs}
        - name: sweep
          configMap: {name: torchmfc-sweep}
