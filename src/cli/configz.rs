//! The body of `/configz`: the settings that we honour, where kube-controller-manager shows them.
//!
//! It names files, and holds nothing that was read from one.

use std::time::Duration;

use serde_json::{Value, json};

use super::config::Config;

pub(super) fn document(config: &Config) -> Value {
    let (lease, settings, autoscaler) = (&config.lease, &config.settings, &config.settings.autoscaler);
    json!({
        "kubecontrollermanager.config.k8s.io": {
            "Generic": {
                "MinResyncPeriod": go(settings.min_resync_period),
                "ControllerStartInterval": go(settings.controller_start_interval),
                "Controllers": config.controllers,
                "ClientConnection": {
                    "Kubeconfig": config.kubeconfig.as_ref().map(|path| path.to_string_lossy()),
                    "ContentType": "application/json",
                    "QPS": config.qps,
                    "Burst": config.burst,
                },
                "LeaderElection": {
                    "LeaderElect": lease.elect,
                    "LeaseDuration": go(lease.duration),
                    "RenewDeadline": go(lease.renew_deadline),
                    "RetryPeriod": go(lease.retry_period),
                    "ResourceLock": "leases",
                    "ResourceName": lease.name,
                    "ResourceNamespace": lease.namespace,
                },
            },
            "KubeCloudShared": {"UseServiceAccountCredentials": config.service_account_credentials},
            "CronJobController": {"ConcurrentCronJobSyncs": settings.cron_job_workers},
            "DaemonSetController": {"ConcurrentDaemonSetSyncs": settings.daemonset_workers},
            "HPAController": {
                "ConcurrentHorizontalPodAutoscalerSyncs": autoscaler.workers,
                "HorizontalPodAutoscalerSyncPeriod": go(autoscaler.sync_period),
                "HorizontalPodAutoscalerTolerance": autoscaler.tolerance,
                "HorizontalPodAutoscalerDownscaleStabilizationWindow": go(autoscaler.downscale_stabilization),
                "HorizontalPodAutoscalerCPUInitializationPeriod": go(autoscaler.cpu_initialization_period),
                "HorizontalPodAutoscalerInitialReadinessDelay": go(autoscaler.initial_readiness_delay),
            },
            "PodGCController": {"TerminatedPodGCThreshold": settings.terminated_pod_threshold.unwrap_or(0)},
            "JobController": {"ConcurrentJobSyncs": settings.job_workers},
            "StatefulSetController": {"ConcurrentStatefulSetSyncs": settings.statefulset_workers},
            "TTLAfterFinishedController": {"ConcurrentTTLSyncs": settings.ttl_after_finished_workers},
            "DeploymentController": {"ConcurrentDeploymentSyncs": settings.deployment_workers},
            "GarbageCollectorController": {
                "EnableGarbageCollector": settings.enable_garbage_collector,
                "ConcurrentGCSyncs": settings.garbage_collector_workers,
            },
            "NamespaceController": {
                "NamespaceSyncPeriod": go(settings.namespace_sync_period),
                "ConcurrentNamespaceSyncs": settings.namespace_workers,
            },
            "ReplicaSetController": {"ConcurrentRSSyncs": settings.replicaset_workers},
            "ReplicationController": {"ConcurrentRCSyncs": settings.replication_controller_workers},
            "SAController": {"ConcurrentSATokenSyncs": settings.service_account_token_workers},
        },
        "regent": {
            "ControllerShutdownTimeout": go(config.shutdown_timeout),
        },
    })
}

/// A duration as Go prints it, except that one under a second is still in seconds.
fn go(duration: Duration) -> String {
    let (hours, minutes) = (duration.as_secs() / 3600, duration.as_secs() / 60 % 60);
    let seconds = Duration::new(duration.as_secs() % 60, duration.subsec_nanos()).as_secs_f64();
    match (hours, minutes) {
        (0, 0) => format!("{seconds}s"),
        (0, _) => format!("{minutes}m{seconds}s"),
        _ => format!("{hours}h{minutes}m{seconds}s"),
    }
}
