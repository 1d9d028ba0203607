use super::*;

fn passing(name: &str) -> Check {
    Check::new(name, || Ok(()))
}

fn failing(name: &str) -> Check {
    Check::new(name, || Err("the cache is cold".into()))
}

fn readyz(checks: Vec<Check>) -> Endpoint {
    Endpoint { name: "readyz", checks, slis: None }
}

#[test]
fn a_failure_lists_every_check_and_withholds_the_reason() {
    let (status, body) = readyz(vec![passing("a"), failing("b")]).report("");
    assert_eq!(status, 500);
    assert_eq!(body, "[+]a ok\n[-]b failed: reason withheld\nreadyz check failed\n");
}

#[test]
fn an_excluded_check_cannot_fail_the_endpoint() {
    assert_eq!(readyz(vec![failing("b")]).report("exclude=+b"), (StatusCode::OK, "ok".into()));
}

#[test]
fn an_unknown_exclusion_is_quoted_and_cannot_add_a_line() {
    let (_, body) = readyz(vec![]).report("verbose&exclude=x%0A[%2B]y");
    assert_eq!(
        body,
        "warn: some health checks cannot be excluded: no matches for \"x\\n[+]y\"\nreadyz check passed\n"
    );
}

#[test]
fn a_single_check_gives_its_reason() {
    let (status, body) = readyz(vec![failing("b")]).single("b");
    assert_eq!((status.as_u16(), body.as_str()), (500, "internal server error: the cache is cold\n"));
}

#[test]
fn a_ready_check_replaces_the_live_one_of_its_name_in_place() {
    let checks = readiness(vec![passing("a"), passing("b")], vec![passing("c"), failing("a")]);
    let (_, body) = readyz(checks).report("");
    assert_eq!(body, "[-]a failed: reason withheld\n[+]b ok\n[+]c ok\nreadyz check failed\n");
}
