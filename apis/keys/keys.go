// Package keys names the labels, annotations and taints that Kaiwo reads and writes.
package keys

// Prefix starts every key that Kaiwo owns.
const Prefix = "kaiwo.silogen.ai/"

// These labels describe a node's hardware, and NodePool names its flavor. Every inspected node and generated flavor has
// all seven, because Kueue ignores affinity on a key that a flavor lacks.
const (
	NodePool        = Prefix + "node.pool"
	NodeType        = Prefix + "node.type"
	NodeVendor      = Prefix + "node.gpu.vendor"
	NodeModel       = Prefix + "node.gpu.model"
	NodeVRAM        = Prefix + "node.gpu.logical.vram"
	NodePartitioned = Prefix + "node.gpu.partitioned"
	NodeShared      = Prefix + "node.gpu.shared"
)

// These are values of the labels above.
const (
	TypeGPU     = "gpu"
	TypeCPUOnly = "cpu-only"
	// None is the value of a label that does not apply, such as the vendor of a node without GPUs.
	None = "none"
	// Mixed is the value of a label in which a node's device types differ.
	Mixed = "mixed"
	// Unknown is the value of NodeVRAM if nothing gives the devices' size.
	Unknown = "unknown"
)

// Labels with which an admin states what no vendor's label says of a node's devices.
const (
	StatedModel = Prefix + "stated.gpu.model"
	StatedVRAM  = Prefix + "stated.gpu.vram"
	StatedKind  = Prefix + "stated.gpu.kind"
)

// These node labels are the levels above the hostname in the Kueue Topology that Kaiwo makes.
const (
	TopologyBlock = Prefix + "topology.block"
	TopologyRack  = Prefix + "topology.rack"
)

// Taint keys. All have the effect NoSchedule.
const (
	// TaintGPU keeps work without GPUs off GPU nodes or flavors, if the settings ask for that.
	TaintGPU = Prefix + "gpu"
	// TaintPartitioned is on partitioned flavors, never on nodes, so that a plain GPU request gets no slice.
	TaintPartitioned = Prefix + "partitioned"
	// TaintShared is on shared flavors, so that a plain GPU request gets no share of a GPU.
	TaintShared = Prefix + "shared"
)

// Annotations on workloads.
const (
	// GPUResources holds a request as JSON or YAML, on an object or its pod template.
	GPUResources = Prefix + "gpu-resources"
	// GPUChoice records, on a pod template, what a request was expanded to.
	GPUChoice = Prefix + "gpu-choice"
)

// Labels on the pods of a KaiwoJob or KaiwoService, and on its child: the Job, Deployment, RayJob or RayService that runs it.
const (
	User  = Prefix + "user"
	Name  = Prefix + "name"
	Type  = Prefix + "type"
	RunID = Prefix + "run-id"
)

// DownloadSuffix ends the name and the RunID of the Job that downloads the data of a KaiwoJob or KaiwoService.
const DownloadSuffix = "-download"

// DownloadHash is an annotation on the pods of a workload with downloads, so that a service gets new pods with its new data.
const DownloadHash = Prefix + "download-hash"

// Annotations on the child of a KaiwoJob or KaiwoService, which say what it was made from.
const (
	// SpecHash is a hash of the fields that shape the pods.
	SpecHash = Prefix + "spec-hash"
	// Revision is a hash of the whole spec, the labels and the annotations.
	Revision = Prefix + "revision"
)

// What lets Kaiwo see and undo somebody else's edit of a KaiwoService's child.
const (
	// AppliedSpec is an annotation with the child's fields as they were after Kaiwo's last write.
	AppliedSpec = Prefix + "applied-spec"
	// AppliedHash is a label with a hash of that annotation. kubectl rollout undo brings back old annotations, and leaves labels alone.
	AppliedHash = Prefix + "applied-hash"
)

// What marks a standby: a Kueue Workload with which a KaiwoJob or KaiwoService waits for other GPUs than its child does.
const (
	// Standby is a label with the run ID of that KaiwoJob or KaiwoService.
	Standby = Prefix + "standby"
	// StandbyChoices is an annotation that records those GPUs.
	StandbyChoices = Prefix + "standby-choices"
	// Successor is a label on the standby for the edited spec of a service whose child still runs.
	Successor = Prefix + "successor"
)

// ManagedBy, with the value Kaiwo, marks the Kueue objects that Kaiwo made and so may change or delete.
const (
	ManagedBy = Prefix + "managed-by"
	Kaiwo     = "kaiwo"
)

// Annotations on nodes and generated flavors.
const (
	// Shape records, on a flavor, the hardware of the node for which the flavor was made.
	Shape = Prefix + "shape"
	// Problem says why a node cannot be read, or why the default queue does not cover a flavor.
	Problem = Prefix + "problem"
	// Degraded says what hardware a node has lost since it joined its flavor.
	Degraded = Prefix + "degraded"
	// Applied lists the topology labels and the taint that Kaiwo put on a node, to tell them from an admin's.
	Applied = Prefix + "applied"
	// FreedAt is when Kaiwo last changed a node only so that Kueue would try waiting work again.
	FreedAt = Prefix + "freed-at"
	// Claimable is the number of healthy devices that a node's DRA driver publishes.
	Claimable = Prefix + "claimable"
)

// Kueue's own labels.
const (
	KueueQueue         = "kueue.x-k8s.io/queue-name"
	KueuePriorityClass = "kueue.x-k8s.io/priority-class"
	// KueuePrebuiltWorkload names the Workload that a job is to use, in place of one that Kueue would make.
	KueuePrebuiltWorkload = "kueue.x-k8s.io/prebuilt-workload-name"
	// KueuePodSet is on the pods that Kueue has admitted.
	KueuePodSet = "kueue.x-k8s.io/podset"
)

// KueueMinParallelism is the annotation on a Job that lets Kueue admit it with fewer pods.
const KueueMinParallelism = "kueue.x-k8s.io/job-min-parallelism"

// What Kaiwo puts on a Node while it re-partitions it.
const (
	// Plan is a label that names the PartitioningPlan. NodePartitionings have it too.
	Plan = Prefix + "partitioning.plan"
	// PolicyPrefix starts the value of that label where it names a PartitioningPolicy.
	PolicyPrefix = "policy_"
	// Hold is an annotation that says whether the node's cordon is Kaiwo's, and how far the re-partitioning has come.
	Hold = Prefix + "partitioning.hold"
	// Emptying is an annotation beside that hold, while a policy waits for the node's work to end. The node still counts towards quota.
	Emptying = Prefix + "partitioning.emptying"
	// Verified is an annotation that records the devices that a node had when its layout was last verified, and in which boot.
	Verified = Prefix + "partitioning.verified"
	// Frozen is an annotation that keeps the node's labels and flavor as they are.
	Frozen = Prefix + "labels-frozen"
	// TaintFailed marks a node whose new layout did not come up. Its effect is
	// PreferNoSchedule, so that the device plugin can still run; the cordon keeps work off.
	TaintFailed = Prefix + "partitioning-failed"
)

// Interactive is an annotation with which `kaiwo run -i` has a KaiwoJob's container take input, until the first client detaches.
const (
	Interactive = Prefix + "interactive"
	// WithStdin is its value for standard input alone.
	WithStdin = "stdin"
	// WithTerminal is its value for a terminal too.
	WithTerminal = "tty"
	// Attended is an annotation that `kaiwo run -i` keeps changing. Kaiwo ends the job some minutes after that has stopped.
	Attended = Prefix + "attended"
)

// What belongs to an ElasticPool.
const (
	// ElasticPrefix, followed by the pool's name, is the name of its flavor.
	ElasticPrefix = "elastic-"
	// ElasticPool is a label on that flavor with the pool's name, and an annotation that records its spec.
	ElasticPool = Prefix + "elastic-pool"
	// Requeued is an annotation on a Workload that Kaiwo has deactivated for a moment, because no node came for it.
	Requeued = Prefix + "requeued"
)

// Annotations with which an admin's ClusterQueue has its quota follow the nodes.
const (
	// QuotaShare asks for a part of every flavor's quota, such as 25% or 1/3.
	QuotaShare = Prefix + "quota-share"
	// QuotaGPUs asks instead for a guarantee in physical GPUs, such as "mi300x: 16, h100: 8".
	QuotaGPUs = Prefix + "quota-gpus"
	// QuotaBorrow and QuotaLend limit what the queue borrows and lends, as a part of its own quota.
	QuotaBorrow = Prefix + "quota-borrow"
	QuotaLend   = Prefix + "quota-lend"
	// QuotaFlavors limits the share or guarantee to the flavors that it lists.
	QuotaFlavors = Prefix + "quota-flavors"
	// QuotaApplied is Kaiwo's record of which of these are in force.
	QuotaApplied = Prefix + "quota-applied"
)

// Who may use Kaiwo's own queues.
const (
	// DefaultQueue, with the value true, is the label of the namespaces that they admit under the access Closed.
	DefaultQueue = Prefix + "default-queue"
	// Access is an annotation on them and on Kaiwo's Topology. It is Closed if that access is in force, and else absent.
	Access = Prefix + "access"
	// Queues is an annotation on that Topology that records their specs, so that a deleted one comes back as it was.
	Queues = Prefix + "queues"
)
