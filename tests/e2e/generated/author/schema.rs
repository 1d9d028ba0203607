//! Changes one field of an object, as the API server's own OpenAPI schema describes it.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::{Pick, metadata, words};
use crate::differential::text;
use crate::generated::kind::Kind;
use crate::generated::script::{Edit, Part};
use crate::generated::stage::Server;

/// Below this, a new object gets only the fields that it requires.
const OPTIONAL_DEPTH: usize = 4;

/// By their names, such as `io.k8s.api.core.v1.Pod`.
pub struct Schemas(Map<String, Value>);

/// A field's schema, with its reference followed.
#[derive(Clone, Copy)]
struct Field<'a> {
    name: &'a str,
    /// The last part of the reference, such as `Quantity`.
    type_name: &'a str,
    schema: &'a Value,
}

impl Schemas {
    pub async fn fetch(server: &Server) -> Self {
        let built_in = Kind::served().filter(|kind| **kind != Kind::Widget);
        let mut schemas = Map::new();
        for group in built_in.map(|kind| kind.group_path()).collect::<BTreeSet<_>>() {
            let mut document = server.get(&format!("/openapi/v3{group}")).await.unwrap();
            schemas.append(document["components"]["schemas"].as_object_mut().unwrap());
        }
        Self(schemas)
    }

    /// None if the kind has no such part.
    pub fn edit(&self, rng: &mut Rng, object: &Value, part: Part) -> Option<Edit> {
        let kind = Kind::of(object);
        let (group, version) = kind.api_version().split_once('/').unwrap_or(("", kind.api_version()));
        let identity = json!({"group": group, "version": version, "kind": kind});
        let root = self.0.values().find(|it| it["x-kubernetes-group-version-kind"][0] == identity)?;
        let is_in_part = |name: &str| match name {
            "apiVersion" | "kind" | "metadata" => false,
            _ => (name == "status") == (part == Part::Status),
        };
        let (name, schema) = rng.choice(Vec::from_iter(properties(root).filter(|it| is_in_part(it.0))))?;
        let field = self.field(name, schema);
        Some(match name {
            "spec" | "status" => self.within(rng, field, &object[name], format!("/{name}")),
            _ => self.change(rng, field, &object[name], format!("/{name}")),
        })
    }

    fn field<'a>(&'a self, name: &'a str, schema: &'a Value) -> Field<'a> {
        match schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            None => Field { name, type_name: "", schema },
            Some(reference) => {
                let full = reference.rsplit('/').next().unwrap();
                Field { name, type_name: full.rsplit('.').next().unwrap(), schema: &self.0[full] }
            }
        }
    }

    /// Replaces the field, or something in it.
    fn change(&self, rng: &mut Rng, field: Field<'_>, now: &Value, pointer: String) -> Edit {
        if field.type_name == "ObjectMeta" {
            return metadata::of_template(rng, &pointer);
        }
        let value = match now {
            Value::Object(_) | Value::Array(_) if rng.chance(80) => {
                return self.within(rng, field, now, pointer);
            }
            Value::Object(_) if rng.chance(30) => json!({}),
            Value::Array(_) if rng.chance(40) => json!([]),
            Value::String(word) if field.name.to_lowercase().ends_with("kind") && rng.bool() => {
                rng.pick(&[word.to_lowercase(), word.to_uppercase()]).into()
            }
            _ if !now.is_null() && rng.chance(25) => Value::Null,
            _ => self.fresh(rng, field, 0),
        };
        Edit(pointer, value)
    }

    fn within(&self, rng: &mut Rng, field: Field<'_>, now: &Value, pointer: String) -> Edit {
        if let Some(items) = field.schema.get("items") {
            let index = rng.usize(..=now.as_array().map_or(0, Vec::len));
            let index = if rng.bool() { index } else { 0 };
            return self.change(
                rng,
                self.field(field.name, items),
                &now[index],
                format!("{pointer}/{index}"),
            );
        }
        if let Some(values) = field.schema.get("additionalProperties") {
            let values = self.field(field.name, values);
            let known = now.as_object().and_then(|map| rng.choice(map.keys())).filter(|_| rng.bool());
            let key = known.map_or_else(|| words::key(rng, values.type_name), String::as_str);
            return self.change(rng, values, &now[key], format!("{pointer}/{}", key.replace('/', "~1")));
        }
        // What a skeleton sets is what controllers read most.
        let only_set = rng.chance(35) && now.as_object().is_some_and(|it| !it.is_empty());
        let choices = properties(field.schema).filter(|(name, _)| !only_set || !now[name].is_null());
        match rng.choice(Vec::from_iter(choices)) {
            Some((name, schema)) => {
                self.change(rng, self.field(name, schema), &now[name], format!("{pointer}/{name}"))
            }
            None => Edit(pointer, json!({})),
        }
    }

    fn fresh(&self, rng: &mut Rng, field: Field<'_>, depth: usize) -> Value {
        let Field { name, type_name, schema } = field;
        if let Some(values) = schema["enum"].as_array() {
            return rng.pick(values);
        }
        let count = rng.pick(&[0, 1, 1, 1, 2]);
        match (type_name, text(&schema["type"])) {
            ("Quantity", _) => rng.pick(words::QUANTITIES).into(),
            ("Time", _) => rng.pick(words::TIMES).into(),
            ("MicroTime", _) => rng.pick(words::TIMES).replace('Z', ".000000Z").into(),
            ("IntOrString", _) => words::integer_or_string(rng, name),
            ("ObjectMeta", _) => json!({}),
            (_, "boolean") => rng.bool().into(),
            (_, "integer") => words::integer(rng, name, schema["format"] == "int64").into(),
            (_, "string") if schema["format"] == "byte" => rng.pick(&["", "YQ==", "/w=="]).into(),
            (_, "string") => words::string(rng, name).into(),
            (_, "array") => {
                (0..count).map(|_| self.fresh(rng, self.field(name, &schema["items"]), depth)).collect()
            }
            _ if schema["additionalProperties"].is_object() => {
                let values = self.field(name, &schema["additionalProperties"]);
                (0..count)
                    .map(|_| (words::key(rng, values.type_name), self.fresh(rng, values, depth + 1)))
                    .collect()
            }
            _ => {
                let share = if depth < OPTIONAL_DEPTH {
                    (200 / properties(schema).count().max(1)).min(60)
                } else {
                    0
                };
                let is_required =
                    |name: &str| schema["required"].as_array().is_some_and(|it| it.contains(&name.into()));
                let chosen =
                    Vec::from_iter(properties(schema).filter(|it| is_required(it.0) || rng.chance(share)));
                chosen
                    .into_iter()
                    .map(|(name, it)| (name, self.fresh(rng, self.field(name, it), depth + 1)))
                    .collect()
            }
        }
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, schema)| (name.as_str(), schema))
}
