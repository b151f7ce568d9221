//! The JSON Schema for editors, made of the keys that the decoder takes.
//!
//! It is draft 7, the newest that every editor knows. It refuses nothing that loads; what takes
//! more than one value to see, such as a cycle of `needs`, is left to the decoder.

use serde_json::{Map, Value, json};

use super::keys::{self, Keys, Shape};

/// In the `template` of a `foreach`, this may stand anywhere in a text or a key.
const EACH: &str = r"\$\{\{\s*each\.";

pub fn schema() -> Value {
    let mut root = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Testfile",
        "description": "A project's tests, and the services that they need.",
    });
    add(&mut root, map(keys::DOCUMENT));
    let rest = json!({
        "patternProperties": {"^x-": {"description": "Ignored, so it can hold anchors."}},
        "required": ["version", "test"],
        "definitions": definitions(),
    });
    add(&mut root, rest);
    root
}

fn definitions() -> Value {
    let with = |keys: Keys, rules: Value| {
        let mut object = map(keys);
        add(&mut object, rules);
        object
    };
    let probes = ["http", "tcp", "log", "exec"];
    let is_once = json!({"properties": {"once": {"const": true}}, "required": ["once"]});
    json!({
        "test": {"allOf": [reference("parallelTest"), none_of(&["needs"])]},
        "parallelTest": with(keys::TEST, test_rules()),
        "foreach": short_or_map(keys::FOREACH),
        "retry": short_or_map(keys::RETRY),
        "split": short_or_map(keys::SPLIT),
        "matrix": matrix(),
        "hook": with(keys::HOOK, json!({"oneOf": each_required(keys::CODES)})),
        "testContainer": with(keys::TEST_CONTAINER, json!({"required": ["image"]})),
        "service": with(keys::SERVICE, json!({
            "oneOf": each_required(keys::PROGRAMS),
            "if": is_once,
            "then": none_of(keys::NOT_WITH_ONCE),
            "else": none_of(&["timeout"]),
        })),
        "serviceContainer": with(keys::SERVICE_CONTAINER, json!({"required": ["image"]})),
        "ready": with(keys::READY, json!({"anyOf": each_required(&probes)})),
        "http": short_or_map(keys::HTTP),
        "tcp": short_or_map(keys::TCP),
        "log": short_or_map(keys::LOG),
        "exec": short_or_map(keys::EXEC),
        "stop": map(keys::STOP),
    })
}

fn test_rules() -> Value {
    let mut dependencies = json!({
        "foreach": ["template"],
        "template": ["foreach"],
        "include": none_of(&["workdir"]),
        "maxParallel": {
            "anyOf": [{"required": ["matrix"]}, none_of(keys::BODIES_WITHOUT_PARALLELISM)],
        },
    });
    for key in keys::ONLY_ON_LEAVES {
        dependencies[key] = json!({"anyOf": each_required(keys::CODES)});
    }
    json!({"oneOf": each_required(keys::BODIES), "dependencies": dependencies})
}

fn matrix() -> Value {
    let combinations = |about: &str| {
        let one = json!({
            "type": "object", "minProperties": 1, "additionalProperties": value(&Shape::Text),
        });
        json!({"description": about, "type": "array", "items": one})
    };
    let mut matrix = value(&Shape::Named("", &Shape::FilledList(&Shape::Text)));
    matrix["minProperties"] = 1.into();
    matrix["properties"] = json!({
        "exclude": combinations("Combinations to leave out."),
        "include": combinations("Combinations to add, as they stand."),
    });
    matrix
}

fn map(keys: Keys) -> Value {
    let property = |key: &keys::Key| {
        let mut property = json!({"description": key.about});
        // Beside a `$ref`, this draft would ignore the description.
        let shape = match value(&key.shape) {
            link if matches!(key.shape, Shape::Map(_)) => json!({"allOf": [link]}),
            shape => shape,
        };
        add(&mut property, shape);
        (key.name.to_owned(), property)
    };
    let properties: Map<_, _> = keys.iter().map(property).collect();
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

/// The first key is required, and its value may stand for the whole map.
fn short_or_map(keys: Keys) -> Value {
    let mut long = map(keys);
    long["required"] = json!([keys[0].name]);
    json!({"anyOf": [value(&keys[0].shape), long]})
}

fn value(shape: &Shape) -> Value {
    let text = ["string", "number", "boolean"];
    match shape {
        Shape::Text => json!({"type": text}),
        Shape::Filled => json!({"type": text, "minLength": 1}),
        Shape::Pattern(pattern) => json!({"type": text, "pattern": format!("{pattern}|{EACH}")}),
        Shape::Word(pattern) => json!({"type": "string", "pattern": format!("{pattern}|{EACH}")}),
        Shape::Choice(words) => {
            json!({"anyOf": [{"enum": words}, {"type": "string", "pattern": EACH}]})
        }
        Shape::Boolean => json!({"type": "boolean"}),
        Shape::Integer(least, most) => {
            json!({"type": "integer", "minimum": least, "maximum": most})
        }
        Shape::Duration => json!({
            "type": ["integer", "string"],
            "minimum": 0,
            "pattern": format!("^([0-9]+|([0-9.]+(ms|s|m|h))+)$|{EACH}"),
            "examples": ["500ms", "30s", "5m"],
        }),
        Shape::Port => json!({"anyOf": [{"const": "random"}, value(&Shape::Integer(1, 65535))]}),
        Shape::List(item) => json!({"type": "array", "items": value(item)}),
        Shape::FilledList(item) => json!({"type": "array", "items": value(item), "minItems": 1}),
        Shape::Distinct(item) => {
            json!({"type": "array", "items": value(item), "minItems": 1, "uniqueItems": true})
        }
        Shape::OneOrMore(item) => json!({"anyOf": [value(item), value(&Shape::FilledList(item))]}),
        Shape::Named(extra, item) => json!({
            "type": "object",
            "propertyNames": {"pattern": format!("^[A-Za-z_][A-Za-z0-9_{extra}]*$|{EACH}")},
            "additionalProperties": value(item),
        }),
        Shape::Map(name) => reference(name),
    }
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn each_required(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"required": [name]})).collect()
}

fn none_of(names: &[&str]) -> Value {
    json!({"not": {"anyOf": each_required(names)}})
}

fn add(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}
