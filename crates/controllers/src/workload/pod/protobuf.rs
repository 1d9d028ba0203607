//! Where in protobuf the fields are that `wire` reads. One that is missing here reads as absent.

use regent_runtime::view::protobuf::Type::{
    self, Flag, Inline, Integer, List, Map, Object, Quantity, Text, Time,
};
use regent_runtime::view::protobuf::{Field, METADATA, Message};

pub(super) const POD: Message =
    &[METADATA, Field(2, "spec", Object(SPEC)), Field(3, "status", Object(STATUS))];

/// Only whether it is there matters.
const ANY: Type = Object(&[]);
const RESOURCES: Type = Object(&[Field(1, "limits", Map(&Quantity)), Field(2, "requests", Map(&Quantity))]);

const SPEC: Message = &[
    Field(1, "volumes", List(&Object(&[Field(1, "name", Text), Field(2, "", Inline(VOLUME_SOURCE))]))),
    Field(2, "containers", List(&Object(CONTAINER))),
    Field(5, "activeDeadlineSeconds", Integer),
    Field(10, "nodeName", Text),
    Field(16, "hostname", Text),
    Field(17, "subdomain", Text),
    Field(18, "affinity", Object(AFFINITY)),
    Field(20, "initContainers", List(&Object(CONTAINER))),
    Field(22, "tolerations", List(&Object(TOLERATION))),
    Field(24, "priorityClassName", Text),
    Field(32, "overhead", Map(&Quantity)),
    Field(39, "resourceClaims", List(&Object(DEVICE_CLAIM))),
    Field(40, "resources", RESOURCES),
];

const FS_TYPE: Field = Field(2, "fsType", Text);
const VOLUME_ID: Field = Field(1, "volumeID", Text);
const PARTITION: Field = Field(3, "partition", Integer);

const fn read_only(number: u64) -> Field {
    Field(number, "readOnly", Flag)
}

const VOLUME_SOURCE: Message = &[
    Field(3, "gcePersistentDisk", Object(&[Field(1, "pdName", Text), FS_TYPE, PARTITION, read_only(4)])),
    Field(4, "awsElasticBlockStore", Object(&[VOLUME_ID, FS_TYPE, PARTITION, read_only(4)])),
    Field(8, "iscsi", Object(ISCSI)),
    Field(10, "persistentVolumeClaim", Object(&[Field(1, "claimName", Text)])),
    Field(12, "flexVolume", ANY),
    Field(13, "cinder", Object(&[VOLUME_ID, FS_TYPE, read_only(3)])),
    Field(17, "fc", Object(FC)),
    Field(18, "azureFile", Object(AZURE_FILE)),
    Field(20, "vsphereVolume", Object(VSPHERE)),
    Field(22, "azureDisk", Object(AZURE_DISK)),
    Field(24, "portworxVolume", Object(&[VOLUME_ID, FS_TYPE, read_only(3)])),
    Field(29, "ephemeral", ANY),
];

const ISCSI: Message = &[Field(1, "targetPortal", Text), Field(2, "iqn", Text), Field(3, "lun", Integer)];

const FC: Message =
    &[Field(1, "targetWWNs", List(&Text)), Field(2, "lun", Integer), Field(5, "wwids", List(&Text))];

const AZURE_FILE: Message = &[Field(1, "secretName", Text), Field(2, "shareName", Text), read_only(3)];

const VSPHERE: Message = &[Field(1, "volumePath", Text), FS_TYPE, Field(3, "storagePolicyName", Text)];

const AZURE_DISK: Message = &[
    Field(2, "diskURI", Text),
    Field(3, "cachingMode", Text),
    Field(4, "fsType", Text),
    read_only(5),
    Field(6, "kind", Text),
];

const CONTAINER: Message = &[
    Field(1, "name", Text),
    Field(6, "ports", List(&Object(PORT))),
    Field(8, "resources", RESOURCES),
    Field(24, "restartPolicy", Text),
];

const PORT: Message =
    &[Field(1, "name", Text), Field(3, "containerPort", Integer), Field(4, "protocol", Text)];

const TOLERATION: Message = &[
    Field(1, "key", Text),
    Field(2, "operator", Text),
    Field(3, "value", Text),
    Field(4, "effect", Text),
    Field(5, "tolerationSeconds", Integer),
];

const DEVICE_CLAIM: Message = &[
    Field(1, "name", Text),
    Field(3, "resourceClaimName", Text),
    Field(4, "resourceClaimTemplateName", Text),
];

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

const AFFINITY: Message = &[
    Field(1, "nodeAffinity", Object(&[Field(1, REQUIRED, Object(NODE_SELECTOR))])),
    Field(2, "podAffinity", Object(POD_AFFINITY)),
    Field(3, "podAntiAffinity", Object(POD_AFFINITY)),
];

const NODE_SELECTOR: Message =
    &[Field(1, "nodeSelectorTerms", List(&Object(&[Field(2, "matchFields", List(&Object(REQUIREMENT)))])))];

const REQUIREMENT: Message =
    &[Field(1, "key", Text), Field(2, "operator", Text), Field(3, "values", List(&Text))];

const POD_AFFINITY: Message = &[
    Field(1, REQUIRED, List(&Object(POD_TERM))),
    Field(
        2,
        "preferredDuringSchedulingIgnoredDuringExecution",
        List(&Object(&[Field(2, "podAffinityTerm", Object(POD_TERM))])),
    ),
];

const POD_TERM: Message = &[Field(2, "namespaces", List(&Text)), Field(4, "namespaceSelector", ANY)];

const STATUS: Message = &[
    Field(1, "phase", Text),
    Field(2, "conditions", List(&Object(CONDITION))),
    Field(4, "reason", Text),
    Field(7, "startTime", Time),
    Field(8, "containerStatuses", List(&Object(CONTAINER_STATUS))),
    Field(10, "initContainerStatuses", List(&Object(CONTAINER_STATUS))),
    Field(12, "podIPs", List(&Object(&[Field(1, "ip", Text)]))),
    Field(
        15,
        "resourceClaimStatuses",
        List(&Object(&[Field(1, "name", Text), Field(2, "resourceClaimName", Text)])),
    ),
    Field(18, "extendedResourceClaimStatus", Object(&[Field(2, "resourceClaimName", Text)])),
];

const CONDITION: Message = &[
    Field(1, "type", Text),
    Field(2, "status", Text),
    Field(4, "lastTransitionTime", Time),
    Field(5, "reason", Text),
];

const CONTAINER_STATUS: Message = &[
    Field(1, "name", Text),
    Field(2, "state", Object(&[Field(1, "waiting", ANY), Field(3, "terminated", Object(TERMINATED))])),
    Field(5, "restartCount", Integer),
    Field(10, "allocatedResources", Map(&Quantity)),
    Field(11, "resources", RESOURCES),
];

const TERMINATED: Message = &[Field(1, "exitCode", Integer), Field(6, "finishedAt", Time)];
