//! `regent why`. Each case makes a stuck object and a healthy twin, and runs under Regent and under stock.

mod asking;
mod batch;
mod deletion;
mod desk;
mod leaders;
mod pods;
mod serving;
mod storage;
mod workloads;

use futures::{FutureExt, StreamExt, stream};
use tokio::sync::OnceCell;

use self::desk::{Desk, Stage};

async fn under_regent() -> &'static Stage {
    static STAGE: OnceCell<Stage> = OnceCell::const_new();
    STAGE.get_or_init(|| Stage::start(|cluster| cluster.regent())).await
}

macro_rules! cases {
    ($($module:ident::$case:ident),* $(,)?) => {
        $(
            #[tokio::test]
            async fn $case() {
                $module::$case(Desk::new(under_regent().await).await).await;
            }
        )*

        #[tokio::test]
        async fn every_cause_is_found_under_stock_too() {
            let stage = Stage::start(|cluster| cluster.stock()).await;
            let cases = [$(async { $module::$case(Desk::new(&stage).await).await }.boxed_local()),*];
            stream::iter(cases).for_each_concurrent(6, |case| case).await;
        }
    };
}

cases![
    deletion::a_namespace_names_what_remains_in_it,
    deletion::a_foreground_deletion_names_the_dependent_and_its_finalizer,
    deletion::a_claim_and_a_volume_name_what_uses_them,
    deletion::a_pod_on_a_silent_node_waits_for_its_kubelet,
    workloads::a_quota_is_named_for_every_kind_of_workload,
    workloads::a_missing_service_account_is_named_for_every_kind_of_workload,
    workloads::an_admission_policy_is_quoted,
    workloads::a_paused_deployment_says_how_to_go_on,
    workloads::a_statefulset_names_its_partition_its_ordinal_or_a_taken_name,
    workloads::a_daemonset_says_why_it_skips_a_node,
    workloads::an_autoscaler_says_why_it_holds,
    pods::a_pod_says_what_its_scheduler_or_kubelet_stored,
    pods::a_node_that_still_reports_does_not_hide_its_pods_trouble,
    storage::a_released_volume_waits_for_its_provisioner,
    deletion::a_namespace_quotes_what_refuses_to_empty_it,
    pods::an_unknown_cause_is_called_unknown,
    batch::a_job_names_its_backoff_its_failure_or_its_suspension,
    batch::a_cronjob_gives_its_next_run_and_why_it_missed_the_last,
    serving::a_service_names_its_selector_its_port_or_its_unready_pods,
    serving::a_drain_names_the_budget_and_the_pods_that_close_it,
    storage::a_claim_names_what_it_lacks,
    storage::a_disk_that_is_attached_elsewhere_names_its_holder,
];
