use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::CronJob;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::*;

#[derive(Debug, Default, PartialEq, Deserialize)]
struct Spec {
    rules: Vec<Rule>,
    labels: BTreeMap<String, String>,
    name: String,
    count: u32,
    paused: bool,
    limit: Option<i64>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Rule {
    codes: Box<[i32]>,
    action: Option<Action>,
}

#[derive(Debug, PartialEq, Deserialize)]
enum Action {
    Ignore,
    Count { up_to: Vec<u8> },
}

fn spec(field: &str, value: Value) -> Result<Spec, String> {
    let mut spec =
        json!({"rules": null, "labels": null, "name": null, "count": null, "paused": null, "limit": null});
    spec[field] = value;
    from_str(&spec.to_string()).map_err(|error| DecodeError::from(error).to_string())
}

#[test]
fn null_reads_as_empty_at_any_depth() {
    assert_eq!(spec("name", Value::Null), Ok(Spec::default()));
    let rules =
        spec("rules", json!([null, {"codes": null, "action": {"Count": {"up_to": null}}}])).unwrap().rules;
    assert_eq!(
        rules,
        [Rule::default(), Rule { action: Some(Action::Count { up_to: vec![] }), ..Rule::default() }]
    );
}

#[test]
fn null_stays_null_in_what_is_kept_whole() {
    let json = r#"{"a":{"b":null}}"#;
    assert_eq!(from_str::<Value>(json).unwrap().to_string(), json);
    assert_eq!(from_str::<BTreeMap<&str, &RawValue>>(json).unwrap()["a"].get(), r#"{"b":null}"#);
    assert_eq!(from_str::<BTreeMap<&str, Box<RawValue>>>(json).unwrap()["a"].get(), r#"{"b":null}"#);
}

#[test]
fn an_error_names_the_field_and_never_its_value() {
    let errors = [
        spec("count", json!("hunter2, expected hunter2")),
        spec("rules", json!([{}, {"action": "hunter2"}])),
        spec("rules", json!([{"action": {"Count": {}}}])),
        spec("labels", json!({"a\n": 2})),
    ];
    let expected = [
        "its field count should be u32",
        "its field rules[1].action should be `Ignore` or `Count`",
        "its field rules[0].action.Count.up_to is missing",
        r"its field labels.a\n should be a string",
    ];
    assert_eq!(errors.map(Result::unwrap_err), expected);
    let time = from_str::<BTreeMap<String, Timestamp>>(r#"{"at":"hunter2"}"#).unwrap_err();
    assert_eq!(time.to_string(), "its field at has a value that cannot be read");
}

#[test]
fn an_error_of_a_types_own_check_names_its_field_wherever_that_stands() {
    #[derive(Debug, Deserialize)]
    #[serde(try_from = "u8")]
    struct Even;

    impl TryFrom<u8> for Even {
        type Error = &'static str;

        fn try_from(number: u8) -> Result<Self, Self::Error> {
            number.is_multiple_of(2).then_some(Self).ok_or("odd")
        }
    }

    let field =
        |json| from_str::<BTreeMap<String, Vec<BTreeMap<String, Even>>>>(json).unwrap_err().to_string();
    let unreadable = |field| format!("its field {field} has a value that cannot be read");
    assert_eq!(field(r#"{"z": [], "a": [{}, {"y": 2, "b": 1}]}"#), unreadable("a[1].b"));
    assert_eq!(field(r#"{"z": [{"y": 1, "b": 2}, {}], "a": []}"#), unreadable("z[0].y"));
    assert_eq!(field("[]"), "its field . should be a map");
}

#[test]
fn a_time_past_either_end_reads_as_that_end() {
    let [last, first] = [i64::MAX, i64::MIN].map(time_from_seconds).map(Some);
    let times = [
        "9999-12-31T23:59:59Z",
        "10000-01-01T04:59:59Z",
        "-292277022399-01-01T00:00:00Z",
        "9999-13-01T00:00:00Z",
        "é",
        "",
    ];
    assert_eq!(times.map(parse_time), [last, last, first, None, None, None]);
    let job: CronJob =
        from_str(r#"{"metadata":{},"status":{"lastScheduleTime":"9999-12-31T23:59:59Z"}}"#).unwrap();
    assert_eq!(job.status.unwrap().last_schedule_time.map(|time| time.0), last);
}
