apiVersion: v1
items:
- apiVersion: ray.io/v1
  kind: RayCluster
  metadata:
    creationTimestamp: '2026-12-25T17:26:58Z'
    generation: 1
    name: digits
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '268'
    uid: 1fcd78d0-660a-44f6-9f44-c2cbec114655
  spec:
    headGroupSpec:
      rayStartParams:
        dashboard-host: 0.0.0.0
        num-cpus: '1'
        object-store-memory: '100000000'
      template:
        spec:
          containers:
          - image: rayproject/ray:2.50.0
            imagePullPolicy: IfNotPresent
            name: ray-head
            resources:
              limits:
                memory: 3Gi
              requests:
                cpu: 100m
                memory: 256Mi
          terminationGracePeriodSeconds: 1
    rayVersion: 2.50.0
    workerGroupSpecs:
    - groupName: workers
      maxReplicas: 100
      minReplicas: 0
      numOfHosts: 1
      priority: 0
      rayStartParams:
        num-cpus: '1'
        object-store-memory: '100000000'
      replicas: 1
      template:
        spec:
          containers:
          - image: rayproject/ray:2.50.0
            imagePullPolicy: IfNotPresent
            name: ray-worker
            resources:
              limits:
                memory: 3Gi
              requests:
                cpu: 100m
                memory: 256Mi
          terminationGracePeriodSeconds: 1
  status:
    availableWorkerReplicas: 1
    conditions:
    - lastTransitionTime: '2026-12-25T17:26:59Z'
      message: ''
      reason: HeadPodRunningAndReady
      status: 'True'
      type: HeadPodReady
    - lastTransitionTime: '2026-12-25T17:26:59Z'
      message: All Ray Pods are ready for the first time
      reason: AllPodRunningAndReadyFirstTime
      status: 'True'
      type: RayClusterProvisioned
    - lastTransitionTime: '2026-12-25T17:26:59Z'
      message: ''
      reason: RayClusterSuspended
      status: 'False'
      type: RayClusterSuspended
    - lastTransitionTime: '2026-12-25T17:26:59Z'
      message: ''
      reason: RayClusterSuspending
      status: 'False'
      type: RayClusterSuspending
    desiredCPU: 200m
    desiredGPU: '0'
    desiredMemory: 512Mi
    desiredTPU: '0'
    desiredWorkerReplicas: 1
    endpoints:
      client: '10001'
      dashboard: '8265'
      gcs-server: '6379'
      metrics: '8080'
      serve: '8000'
    head:
      podIP: 10.244.0.2
      podName: digits-head-gt6sm
      serviceIP: 10.244.0.2
      serviceName: digits-head-svc
    lastUpdateTime: '2026-12-25T17:27:01Z'
    maxWorkerReplicas: 100
    observedGeneration: 1
    state: ready
    stateTransitionTimes:
      ready: '2026-12-25T17:26:59Z'
- action: Create
  apiVersion: v1
  eventTime: '2026-12-25T17:26:59.063495Z'
  firstTimestamp: null
  involvedObject:
    apiVersion: ray.io/v1
    kind: RayCluster
    name: digits
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '229'
    uid: 1fcd78d0-660a-44f6-9f44-c2cbec114655
  kind: Event
  lastTimestamp: null
  message: Created service rayk8s-worker-dies-a9d4ff/digits-head-svc
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits.18f48f37566b2660
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '233'
    uid: c27ba499-0f72-457f-a876-32c5c3b3bb66
  reason: CreatedService
  reportingComponent: raycluster-controller
  reportingInstance: raycluster-controller-host
  source: {}
  type: Normal
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      ray.io/ft-enabled: 'false'
      ray.io/kuberay-version: v1.7.0
      ray.io/upgrade-strategy-recreate-hash: IN8TTOK33AAV883ML2LV6380HS32M1DT
    creationTimestamp: '2026-12-25T17:26:59Z'
    generateName: digits-head-
    generation: 1
    labels:
      app.kubernetes.io/created-by: kuberay-operator
      app.kubernetes.io/name: kuberay
      ray.io/cluster: digits
      ray.io/group: headgroup
      ray.io/identifier: digits-head
      ray.io/is-ray-node: 'yes'
      ray.io/node-type: head
    name: digits-head-gt6sm
    namespace: rayk8s-worker-dies-a9d4ff
    ownerReferences:
    - apiVersion: ray.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: RayCluster
      name: digits
      uid: 1fcd78d0-660a-44f6-9f44-c2cbec114655
    resourceVersion: '243'
    uid: 05e3e889-0cb8-458b-af24-a0916be41d90
  spec:
    containers:
    - args:
      - 'ulimit -n ${RAY_START_ULIMIT_OPEN_FILES:-65536}; ray start --head  --block  --dashboard-agent-listen-port=52365  --dashboard-host=0.0.0.0  --memory=3221225472  --metrics-export-port=8080  --num-cpus=1  --object-store-memory=100000000 '
      command:
      - /bin/bash
      - -c
      - --
      env:
      - name: RAY_CLUSTER_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.labels['ray.io/cluster']
      - name: RAY_CLUSTER_NAMESPACE
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.namespace
      - name: RAY_CLOUD_INSTANCE_ID
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.name
      - name: RAY_NODE_TYPE_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.labels['ray.io/group']
      - name: KUBERAY_GEN_RAY_START_CMD
        value: 'ray start --head  --block  --dashboard-agent-listen-port=52365  --dashboard-host=0.0.0.0  --memory=3221225472  --metrics-export-port=8080  --num-cpus=1  --object-store-memory=100000000 '
      - name: RAY_PORT
        value: '6379'
      - name: RAY_ADDRESS
        value: 127.0.0.1:6379
      - name: RAY_USAGE_STATS_KUBERAY_IN_USE
        value: '1'
      - name: RAY_USAGE_STATS_EXTRA_TAGS
        value: kuberay_version=v1.7.0;kuberay_crd=RayCluster
      - name: RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE
        value: '1'
      image: rayproject/ray:2.50.0
      imagePullPolicy: IfNotPresent
      livenessProbe:
        exec:
          command:
          - bash
          - -c
          - wget --tries 1 -T 2 -q -O- http://localhost:52365/api/local_raylet_healthz
            | grep success && wget --tries 1 -T 10 -q -O- http://localhost:8265/api/gcs_healthz
            | grep success
        failureThreshold: 120
        initialDelaySeconds: 30
        periodSeconds: 5
        successThreshold: 1
        timeoutSeconds: 5
      name: ray-head
      ports:
      - containerPort: 8080
        name: metrics
        protocol: TCP
      readinessProbe:
        exec:
          command:
          - bash
          - -c
          - wget --tries 1 -T 2 -q -O- http://localhost:52365/api/local_raylet_healthz
            | grep success && wget --tries 1 -T 10 -q -O- http://localhost:8265/api/gcs_healthz
            | grep success
        failureThreshold: 10
        initialDelaySeconds: 10
        periodSeconds: 5
        successThreshold: 1
        timeoutSeconds: 5
      resources:
        limits:
          memory: 3Gi
        requests:
          cpu: 100m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /dev/shm
        name: shared-mem
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-7h5wx
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: rayk8s-node
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 1
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    - effect: NoSchedule
      key: node.kubernetes.io/memory-pressure
      operator: Exists
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 3Gi
      name: shared-mem
    - name: kube-api-access-7h5wx
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:26:59Z'
      status: 'True'
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:26:59Z'
      status: 'True'
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:26:59Z'
      status: 'True'
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:26:59Z'
      status: 'True'
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:26:59Z'
      status: 'True'
      type: PodScheduled
    containerStatuses:
    - containerID: containerd://e99dbd86c1ed6c5983c5893468c488bb6628bdc6f71d043c4e524577d2c096a1
      image: rayproject/ray:2.50.0
      imageID: ''
      lastState: {}
      name: ray-head
      ready: true
      restartCount: 0
      started: true
      state:
        running:
          startedAt: '2026-12-25T17:26:59Z'
    hostIP: 127.0.0.1
    phase: Running
    podIP: 10.244.0.2
    podIPs:
    - ip: 10.244.0.2
    qosClass: Burstable
    startTime: '2026-12-25T17:26:59Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    generateName: digits-workers-worker-
    generation: 1
    labels:
      app.kubernetes.io/created-by: kuberay-operator
      app.kubernetes.io/name: kuberay
      ray.io/cluster: digits
      ray.io/group: workers
      ray.io/identifier: digits-worker
      ray.io/is-ray-node: 'yes'
      ray.io/node-type: worker
      ray.io/worker-group-replica-index: '0'
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    ownerReferences:
    - apiVersion: ray.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: RayCluster
      name: digits
      uid: 1fcd78d0-660a-44f6-9f44-c2cbec114655
    resourceVersion: '267'
    uid: a34f3248-b35e-4692-9415-508362e6292d
  spec:
    containers:
    - args:
      - 'ulimit -n ${RAY_START_ULIMIT_OPEN_FILES:-65536}; ray start  --address=digits-head-svc.rayk8s-worker-dies-a9d4ff.svc.cluster.local:6379  --block  --dashboard-agent-listen-port=52365  --memory=3221225472  --metrics-export-port=8080  --num-cpus=1  --object-store-memory=100000000 '
      command:
      - /bin/bash
      - -c
      - --
      env:
      - name: FQ_RAY_IP
        value: digits-head-svc.rayk8s-worker-dies-a9d4ff.svc.cluster.local
      - name: RAY_IP
        value: digits-head-svc
      - name: RAY_CLUSTER_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.labels['ray.io/cluster']
      - name: RAY_CLUSTER_NAMESPACE
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.namespace
      - name: RAY_CLOUD_INSTANCE_ID
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.name
      - name: RAY_NODE_TYPE_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.labels['ray.io/group']
      - name: KUBERAY_GEN_RAY_START_CMD
        value: 'ray start  --address=digits-head-svc.rayk8s-worker-dies-a9d4ff.svc.cluster.local:6379  --block  --dashboard-agent-listen-port=52365  --memory=3221225472  --metrics-export-port=8080  --num-cpus=1  --object-store-memory=100000000 '
      - name: RAY_PORT
        value: '6379'
      - name: RAY_ADDRESS
        value: digits-head-svc.rayk8s-worker-dies-a9d4ff.svc.cluster.local:6379
      - name: RAY_USAGE_STATS_KUBERAY_IN_USE
        value: '1'
      - name: RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE
        value: '1'
      image: rayproject/ray:2.50.0
      imagePullPolicy: IfNotPresent
      livenessProbe:
        exec:
          command:
          - bash
          - -c
          - wget --tries 1 -T 2 -q -O- http://localhost:52365/api/local_raylet_healthz
            | grep success
        failureThreshold: 120
        initialDelaySeconds: 30
        periodSeconds: 5
        successThreshold: 1
        timeoutSeconds: 2
      name: ray-worker
      ports:
      - containerPort: 8080
        name: metrics
        protocol: TCP
      readinessProbe:
        exec:
          command:
          - bash
          - -c
          - wget --tries 1 -T 2 -q -O- http://localhost:52365/api/local_raylet_healthz
            | grep success
        failureThreshold: 10
        initialDelaySeconds: 10
        periodSeconds: 5
        successThreshold: 1
        timeoutSeconds: 2
      resources:
        limits:
          memory: 3Gi
        requests:
          cpu: 100m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /dev/shm
        name: shared-mem
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-b2lxd
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    initContainers:
    - args:
      - "\n\t\t\t\t\tSECONDS=0\n\t\t\t\t\twhile true; do\n\t\t\t\t\t\tif (( SECONDS
        <= 120 )); then\n\t\t\t\t\t\t\tif ray health-check --address digits-head-svc.rayk8s-worker-dies-a9d4ff.svc.cluster.local:6379
        > /dev/null 2>&1; then\n\t\t\t\t\t\t\t\techo \"GCS is ready.\"\n\t\t\t\t\t\t\t\tbreak\n\t\t\t\t\t\t\tfi\n\t\t\t\t\t\t\techo
        \"$SECONDS seconds elapsed: Waiting for GCS to be ready.\"\n\t\t\t\t\t\telse\n\t\t\t\t\t\t\tif
        ray health-check --address digits-head-svc.rayk8s-worker-dies-a9d4ff.svc.cluster.local:6379;
        then\n\t\t\t\t\t\t\t\techo \"GCS is ready. Any error messages above can be
        safely ignored.\"\n\t\t\t\t\t\t\t\tbreak\n\t\t\t\t\t\t\tfi\n\t\t\t\t\t\t\techo
        \"$SECONDS seconds elapsed: Still waiting for GCS to be ready. For troubleshooting,
        refer to the FAQ at https://docs.ray.io/en/master/cluster/kubernetes/troubleshooting.html.\"\n\t\t\t\t\t\tfi\n\t\t\t\t\t\tsleep
        5\n\t\t\t\t\tdone\n\t\t\t\t"
      command:
      - /bin/bash
      - -c
      - --
      env:
      - name: FQ_RAY_IP
        value: digits-head-svc.rayk8s-worker-dies-a9d4ff.svc.cluster.local
      - name: RAY_IP
        value: digits-head-svc
      image: rayproject/ray:2.50.0
      imagePullPolicy: IfNotPresent
      name: wait-gcs-ready
      resources:
        limits:
          cpu: 200m
          memory: 256Mi
        requests:
          cpu: 200m
          memory: 256Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-b2lxd
        readOnly: true
    nodeName: rayk8s-node
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 1
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    - effect: NoSchedule
      key: node.kubernetes.io/memory-pressure
      operator: Exists
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 3Gi
      name: shared-mem
    - name: kube-api-access-b2lxd
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:27:01Z'
      message: 'containers with unready status: [ray-worker]'
      reason: ContainersNotReady
      status: 'False'
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:27:01Z'
      message: 'containers with unready status: [ray-worker]'
      reason: ContainersNotReady
      status: 'False'
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:26:59Z'
      status: 'True'
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:26:59Z'
      status: 'True'
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: '2026-12-25T17:26:59Z'
      status: 'True'
      type: PodScheduled
    containerStatuses:
    - containerID: containerd://650c90046f0a0150e9ba3a0f1dc0caa1507811ed1b6d816676cba084ef062529
      image: rayproject/ray:2.50.0
      imageID: ''
      lastState:
        terminated:
          containerID: containerd://650c90046f0a0150e9ba3a0f1dc0caa1507811ed1b6d816676cba084ef062529
          exitCode: 1
          finishedAt: '2026-12-25T17:27:01Z'
          reason: Error
          startedAt: '2026-12-25T17:27:01Z'
      name: ray-worker
      ready: false
      restartCount: 2
      started: false
      state:
        waiting:
          message: back-off 10s restarting failed container=ray-worker pod=digits-workers-worker-djfl4_rayk8s-worker-dies-a9d4ff(a34f3248-b35e-4692-9415-508362e6292d)
          reason: CrashLoopBackOff
    hostIP: 127.0.0.1
    initContainerStatuses:
    - containerID: containerd://fbb013e44bd044bf557a8f085cc08ed33e12e8a306970091fb17a4f6ee29a499
      image: rayproject/ray:2.50.0
      imageID: ''
      lastState: {}
      name: wait-gcs-ready
      ready: true
      restartCount: 0
      started: false
      state:
        terminated:
          containerID: containerd://fbb013e44bd044bf557a8f085cc08ed33e12e8a306970091fb17a4f6ee29a499
          exitCode: 0
          finishedAt: '2026-12-25T17:26:59Z'
          reason: Completed
          startedAt: '2026-12-25T17:26:59Z'
    phase: Running
    podIP: 10.244.0.3
    podIPs:
    - ip: 10.244.0.3
    qosClass: Burstable
    startTime: '2026-12-25T17:26:59Z'
- action: Create
  apiVersion: v1
  eventTime: '2026-12-25T17:26:59.136232Z'
  firstTimestamp: null
  involvedObject:
    apiVersion: ray.io/v1
    kind: RayCluster
    name: digits
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '229'
    uid: 1fcd78d0-660a-44f6-9f44-c2cbec114655
  kind: Event
  lastTimestamp: null
  message: Created head Pod rayk8s-worker-dies-a9d4ff/digits-head-gt6sm
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits.18f48f375ac0f397
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '236'
    uid: 23011607-15cd-4736-addc-6d28ab769ec2
  reason: CreatedHeadPod
  reportingComponent: raycluster-controller
  reportingInstance: raycluster-controller-host
  source: {}
  type: Normal
- action: Create
  apiVersion: v1
  eventTime: '2026-12-25T17:26:59.183758Z'
  firstTimestamp: null
  involvedObject:
    apiVersion: ray.io/v1
    kind: RayCluster
    name: digits
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '229'
    uid: 1fcd78d0-660a-44f6-9f44-c2cbec114655
  kind: Event
  lastTimestamp: null
  message: Created worker Pod rayk8s-worker-dies-a9d4ff/digits-workers-worker-djfl4
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits.18f48f375d961e3a
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '239'
    uid: c47183aa-6d21-4ce8-b81e-c9e5bd8ec6e8
  reason: CreatedWorkerPod
  reportingComponent: raycluster-controller
  reportingInstance: raycluster-controller-host
  source: {}
  type: Normal
- action: Binding
  apiVersion: v1
  eventTime: '2026-12-25T17:26:59.255401Z'
  firstTimestamp: null
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: digits-head-gt6sm
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '234'
    uid: 05e3e889-0cb8-458b-af24-a0916be41d90
  kind: Event
  lastTimestamp: null
  message: Successfully assigned rayk8s-worker-dies-a9d4ff/digits-head-gt6sm to rayk8s-node
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-head-gt6sm.18f48f3761db6fed
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '241'
    uid: eb7c1f71-77fd-4e82-b9e6-86281b00096b
  reason: Scheduled
  reportingComponent: default-scheduler
  reportingInstance: default-scheduler-host
  source: {}
  type: Normal
- action: Binding
  apiVersion: v1
  eventTime: '2026-12-25T17:26:59.278977Z'
  firstTimestamp: null
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '235'
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: null
  message: Successfully assigned rayk8s-worker-dies-a9d4ff/digits-workers-worker-djfl4
    to rayk8s-node
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-workers-worker-djfl4.18f48f3763432255
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '242'
    uid: 3fe785ce-283f-4112-a89e-664bddcdad3d
  reason: Scheduled
  reportingComponent: default-scheduler
  reportingInstance: default-scheduler-host
  source: {}
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:26:59Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-head}
    kind: Pod
    name: digits-head-gt6sm
    namespace: rayk8s-worker-dies-a9d4ff
    uid: 05e3e889-0cb8-458b-af24-a0916be41d90
  kind: Event
  lastTimestamp: '2026-12-25T17:26:59Z'
  message: Container image "rayproject/ray:2.50.0" already present on machine
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-head-gt6sm.18f48f3769e1f05b
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '246'
    uid: d9ebc0dc-76ce-40f6-8e02-13aa97c99ce9
  reason: Pulled
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:26:59Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-head}
    kind: Pod
    name: digits-head-gt6sm
    namespace: rayk8s-worker-dies-a9d4ff
    uid: 05e3e889-0cb8-458b-af24-a0916be41d90
  kind: Event
  lastTimestamp: '2026-12-25T17:26:59Z'
  message: 'Created container: ray-head'
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-head-gt6sm.18f48f376e296da5
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '248'
    uid: 03bf328f-1396-4197-bde3-1f74ddd874c8
  reason: Created
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:26:59Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-head}
    kind: Pod
    name: digits-head-gt6sm
    namespace: rayk8s-worker-dies-a9d4ff
    uid: 05e3e889-0cb8-458b-af24-a0916be41d90
  kind: Event
  lastTimestamp: '2026-12-25T17:26:59Z'
  message: Started container ray-head
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-head-gt6sm.18f48f37712b60f3
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '249'
    uid: 6dd69f03-8bda-4e0a-9b6a-a13389d140dd
  reason: Started
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:26:59Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.initContainers{wait-gcs-ready}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:26:59Z'
  message: Container image "rayproject/ray:2.50.0" already present on machine
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-workers-worker-djfl4.18f48f37737bf17e
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '251'
    uid: bc58abf0-1a31-4608-acea-463c15d6db13
  reason: Pulled
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:26:59Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.initContainers{wait-gcs-ready}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:26:59Z'
  message: 'Created container: wait-gcs-ready'
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-workers-worker-djfl4.18f48f377558b79b
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '252'
    uid: d747759e-a627-4bba-b6d1-850ae60f49c2
  reason: Created
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:26:59Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.initContainers{wait-gcs-ready}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:26:59Z'
  message: Started container wait-gcs-ready
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-workers-worker-djfl4.18f48f377a258f9f
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '255'
    uid: f49c5491-82fe-4720-8178-2f270d79b609
  reason: Started
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:26:59Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:26:59Z'
  message: Container image "rayproject/ray:2.50.0" already present on machine
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-workers-worker-djfl4.18f48f377bc2e1ca
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '256'
    uid: 71ab69e7-5a63-4688-9c68-70345f5572b2
  reason: Pulled
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:26:59Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:26:59Z'
  message: 'Created container: ray-worker'
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-workers-worker-djfl4.18f48f377f788b2d
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '257'
    uid: 8d3c5c06-a986-482d-87be-507f4bf8f385
  reason: Created
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:26:59Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:26:59Z'
  message: Started container ray-worker
  metadata:
    creationTimestamp: '2026-12-25T17:26:59Z'
    name: digits-workers-worker-djfl4.18f48f37823d4676
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '258'
    uid: 9715b85e-c3b2-476d-bdd0-87cd4acb2d89
  reason: Started
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:27:00Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:27:00Z'
  message: Container image "rayproject/ray:2.50.0" already present on machine
  metadata:
    creationTimestamp: '2026-12-25T17:27:00Z'
    name: digits-workers-worker-djfl4.18f48f378f600d90
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '262'
    uid: e73193ac-460e-438b-92bf-d9c236818716
  reason: Pulled
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:27:00Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:27:00Z'
  message: 'Created container: ray-worker'
  metadata:
    creationTimestamp: '2026-12-25T17:27:00Z'
    name: digits-workers-worker-djfl4.18f48f3791b2b99c
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '263'
    uid: 10a6e5bb-9645-4dd1-8dfe-5fb84ad07bec
  reason: Created
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:27:00Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:27:00Z'
  message: Started container ray-worker
  metadata:
    creationTimestamp: '2026-12-25T17:27:00Z'
    name: digits-workers-worker-djfl4.18f48f37944cd340
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '264'
    uid: 2bba1f0a-c1d3-43bc-9c38-a712276c4267
  reason: Started
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:27:01Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:27:01Z'
  message: Container image "rayproject/ray:2.50.0" already present on machine
  metadata:
    creationTimestamp: '2026-12-25T17:27:01Z'
    name: digits-workers-worker-djfl4.18f48f37da63f7ca
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '269'
    uid: 3c83de82-9eba-4b10-ac28-165ef44f7a27
  reason: Pulled
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:27:01Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:27:01Z'
  message: 'Created container: ray-worker'
  metadata:
    creationTimestamp: '2026-12-25T17:27:01Z'
    name: digits-workers-worker-djfl4.18f48f37dc5f22f8
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '270'
    uid: 1d18ae89-6e10-4428-96dd-94aa815eaa43
  reason: Created
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:27:01Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:27:01Z'
  message: Started container ray-worker
  metadata:
    creationTimestamp: '2026-12-25T17:27:01Z'
    name: digits-workers-worker-djfl4.18f48f37de031db6
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '271'
    uid: 0b648818-2fd8-4b58-a5bc-1b82ac367e6c
  reason: Started
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-25T17:27:01Z'
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{ray-worker}
    kind: Pod
    name: digits-workers-worker-djfl4
    namespace: rayk8s-worker-dies-a9d4ff
    uid: a34f3248-b35e-4692-9415-508362e6292d
  kind: Event
  lastTimestamp: '2026-12-25T17:27:01Z'
  message: Back-off restarting failed container ray-worker in pod digits-workers-worker-djfl4_rayk8s-worker-dies-a9d4ff(a34f3248-b35e-4692-9415-508362e6292d)
  metadata:
    creationTimestamp: '2026-12-25T17:27:01Z'
    name: digits-workers-worker-djfl4.18f48f37df549379
    namespace: rayk8s-worker-dies-a9d4ff
    resourceVersion: '272'
    uid: 289381bb-fb78-4653-982c-ae8f486f7e1e
  reason: BackOff
  reportingComponent: ''
  reportingInstance: ''
  source:
    component: kubelet
    host: rayk8s-node
  type: Warning
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: '2026-12-25T17:26:45Z'
    labels:
      kubernetes.io/hostname: rayk8s-node
      kubernetes.io/os: linux
      rayk8s.dev/simulated: 'true'
    name: rayk8s-node
    resourceVersion: '210'
    uid: 3c40eb4e-6074-4c19-9acf-81554f0782f3
  spec: {}
  status:
    addresses:
    - address: 127.0.0.1
      type: InternalIP
    allocatable:
      cpu: '256'
      ephemeral-storage: 1Ti
      memory: 1Ti
      pods: 5k
    capacity:
      cpu: '256'
      ephemeral-storage: 1Ti
      memory: 1Ti
      pods: 5k
    conditions:
    - lastHeartbeatTime: '2026-12-25T17:26:45Z'
      lastTransitionTime: '2026-12-25T17:26:45Z'
      message: simulated
      reason: KubeletReady
      status: 'True'
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 55745
    nodeInfo:
      architecture: ''
      bootID: ''
      containerRuntimeVersion: ''
      kernelVersion: ''
      kubeProxyVersion: ''
      kubeletVersion: ''
      machineID: ''
      operatingSystem: ''
      osImage: ''
      systemUUID: ''
kind: List
