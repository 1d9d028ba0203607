use proptest::prelude::*;
use serde_json::{Value, json};

use super::Type::{Flag, Inline, Integer, List, Map, Object, Quantity, Text, Time};
use super::*;

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

fn bytes(field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    [varint(field << 3 | 2), varint(content.as_ref().len() as u64), content.as_ref().into()].concat()
}

fn number(field: u64, value: i64) -> Vec<u8> {
    [varint(field << 3), varint(value.cast_unsigned())].concat()
}

const SAMPLE: Message = &[
    Field(1, "text", Text),
    Field(2, "integer", Integer),
    Field(3, "flag", Flag),
    Field(4, "time", Time),
    Field(5, "amounts", Map(&Quantity)),
    Field(6, "list", List(&Text)),
    Field(7, "", Inline(&[Field(1, "inner", Object(&[]))])),
];

fn spelt(encoded: &[u8]) -> Result<Value, Malformed> {
    let mut json = Vec::new();
    transcribe(encoded, SAMPLE, &mut json).map(|()| serde_json::from_slice(&json).unwrap())
}

#[test]
fn fields_are_spelt_as_in_json() {
    for (fields, expected) in [
        (vec![bytes(1, ""), bytes(4, ""), bytes(7, ""), bytes(99, "unknown")], json!({})),
        (vec![bytes(1, b"\",\"flag\":\xff")], json!({"text": "\",\"flag\":\u{fffd}"})),
        (vec![number(3, 0), number(2, -7)], json!({"integer": -7, "flag": false})),
        (vec![bytes(4, number(1, 86_400))], json!({"time": "1970-01-02T00:00:00Z"})),
        (vec![bytes(4, number(1, i64::MAX))], json!({"time": "9999-12-30T22:00:00Z"})),
        (
            vec![bytes(5, [bytes(1, "cpu"), bytes(2, bytes(1, "5m"))].concat())],
            json!({"amounts": {"cpu": "5m"}}),
        ),
        (vec![bytes(6, ""), number(2, 1), bytes(6, "b")], json!({"integer": 1, "list": ["", "b"]})),
        (vec![bytes(7, bytes(1, "\x08\x01"))], json!({"inner": {}})),
    ] {
        assert_eq!(spelt(&fields.concat()), Ok(expected));
    }
    for malformed in [number(1, 1), bytes(2, ""), bytes(1, "cut")[..4].into(), vec![0xff; 11]] {
        assert_eq!(spelt(&malformed), Err(Malformed));
    }
}

#[test]
fn fuzz_objects_watches_and_lists() {
    let amount = bytes(5, [bytes(1, "cpu"), bytes(2, bytes(1, "5m"))].concat());
    let item =
        [bytes(1, "a"), number(2, -7), number(3, 1), bytes(4, number(1, 9)), amount, bytes(6, "b")].concat();
    let item = [item, bytes(7, bytes(1, ""))].concat();
    let enveloped =
        |kind: &str, content: &[u8]| [MAGIC.into(), bytes(1, bytes(2, kind)), bytes(2, content)].concat();
    let event = [bytes(1, "ADDED"), bytes(2, bytes(1, enveloped("Pod", &item)))].concat();
    let samples = [
        enveloped("Pod", &item),
        enveloped("Status", &[bytes(2, "Failure"), number(6, 410)].concat()),
        enveloped("PodList", &[bytes(1, bytes(2, "7")), bytes(2, &item), bytes(2, &item)].concat()),
        [&(event.len() as u32).to_be_bytes(), &event[..]].concat().repeat(2),
        item,
    ];
    type Transcriber = fn(&[u8], Message, &mut Vec<u8>) -> Result<(), Malformed>;
    let spell = |transcriber: Transcriber, sent: &[u8]| {
        let mut json = Vec::new();
        transcriber(sent, SAMPLE, &mut json)?;
        assert!(serde_json::from_slice::<Value>(&json).unwrap().is_object());
        Ok::<_, Malformed>(())
    };
    regent_fuzz::bytes(&samples, move |sent| {
        let (mut frames, mut parts, mut events) = (Frames::default(), ListParts::default(), 0);
        let watch = sent.chunks(7).try_for_each(|chunk| {
            frames.feed(chunk, |frame| spell(transcribe_event, frame).map(|()| events += 1))
        });
        let list = sent.chunks(7).try_for_each(|chunk| {
            parts.feed(chunk, |part| match part {
                ListPart::Metadata(_) => Ok(()),
                ListPart::Item(item) => spell(transcribe, item),
            })
        });
        let others = [list.and(parts.finish()), spell(transcribe_object, sent), spell(transcribe, sent)];
        watch.is_ok() && events > 0 || others.contains(&Ok(()))
    });
}

proptest! {
    #[test]
    fn any_bytes_give_json_or_an_error(encoded in prop::collection::vec(0..64u8, 0..40)) {
        prop_assert!(spelt(&encoded).ok().is_none_or(|json| json.is_object()));
    }

    #[test]
    fn streams_are_cut_right_wherever_their_chunks_end(
        items in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..300), 0..5),
        size in 1..400usize,
    ) {
        let content = [bytes(1, "position"), items.iter().flat_map(|item| bytes(2, item)).collect()].concat();
        let list = [MAGIC.into(), bytes(1, bytes(2, "PodList")), bytes(2, content)].concat();
        let read = |sent: &[u8]| {
            let (mut parts, mut seen) = (ListParts::default(), Vec::new());
            for chunk in sent.chunks(size) {
                parts.feed(chunk, |part| {
                    match part {
                        ListPart::Metadata(bytes) => assert_eq!(bytes, b"position"),
                        ListPart::Item(bytes) => seen.push(bytes.to_vec()),
                    }
                    Ok::<_, Malformed>(())
                })?;
            }
            parts.finish().map(|()| seen)
        };
        prop_assert_eq!(read(&[&list[..], &bytes(3, "")].concat()), Ok(items.clone()));
        prop_assert_eq!(read(&list[..list.len().saturating_sub(size)]), Err(Malformed));

        let watch = Vec::from_iter(items.iter().flat_map(|it| [&(it.len() as u32).to_be_bytes(), &it[..]].concat()));
        let (mut frames, mut seen) = (Frames::default(), Vec::new());
        for chunk in watch.chunks(size) {
            frames.feed(chunk, |frame| {
                seen.push(frame.to_vec());
                Ok::<_, Malformed>(())
            })?;
        }
        prop_assert_eq!(seen, items);
    }
}
