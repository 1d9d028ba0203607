use prometheus::{HistogramOpts, HistogramVec};

use super::*;

#[test]
fn histograms_with_label_values_that_are_not_allowed_merge_into_one() {
    let registry = Registry::new();
    let wait =
        HistogramVec::new(HistogramOpts::new("wait", "Up to 5").buckets(vec![1.0]), &["name"]).unwrap();
    registry.register(Box::new(wait.clone())).unwrap();
    for (name, seconds) in [("a b", 0.5), ("c", 0.25), ("d", 2.0)] {
        wait.with_label_values(&[name]).observe(seconds);
    }
    let rule = LabelRule { metric: "wait".into(), label: "name".into(), allowed: ["a b".into()].into() };
    let page =
        MetricFilter { labels: vec![rule], ..MetricFilter::default() }.render(registry.gather()).unwrap();
    let expected = r#"# HELP wait Up to 5
# TYPE wait histogram
wait_bucket{name="a b",le="1"} 1
wait_bucket{name="a b",le="+Inf"} 1
wait_sum{name="a b"} 0.5
wait_count{name="a b"} 1
wait_bucket{name="unexpected",le="1"} 1
wait_bucket{name="unexpected",le="+Inf"} 2
wait_sum{name="unexpected"} 2.25
wait_count{name="unexpected"} 2
"#;
    assert_eq!(page, expected);
}
