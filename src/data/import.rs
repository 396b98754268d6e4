//! Fills a collection from a `mongoexport` file: Extended JSON, as lines or as an array.

use std::fs::File;
use std::io::{BufReader, Bytes, Read};
use std::path::PathBuf;

use bson::{Bson, RawDocumentBuf};
use bytesize::ByteSize;
use mongodb::Collection;
use mongodb::error::ErrorKind;
use serde_json::{Value, json};

use crate::mongo::Failure;
use crate::problem::{Context, Place, Problem, Result};

pub const LARGEST_FILE: ByteSize = ByteSize::gib(1);
/// The JSON of a document of 16 MiB, the server's limit, is longer than its BSON.
const LARGEST_TEXT: usize = 64 << 20;
const BATCH_BYTES: usize = 4 << 20;

pub struct DataFile {
    pub path: PathBuf,
}

impl DataFile {
    /// Gives the number of documents.
    pub async fn import(&self, collection: &Collection<RawDocumentBuf>) -> Result<u64> {
        let name = self.path.display().to_string();
        let at = |line, message: String| Problem::mistake(message).at(Place::new(&name, line));
        let mut documents = Documents::new(File::open(&self.path).or_mistake(format!("cannot read {name}"))?);
        let mut count = 0;
        loop {
            let mut lines = Vec::new();
            let mut batch = Vec::new();
            let mut bytes = 0;
            while bytes < BATCH_BYTES
                && let Some(document) = documents.next().map_err(|why| at(documents.began_at, why))?
            {
                bytes += document.as_bytes().len() + 100;
                lines.push(documents.began_at);
                batch.push(document);
            }
            if batch.is_empty() {
                return Ok(count);
            }
            collection.insert_many(&batch).await.map_err(|error| {
                let index = if let ErrorKind::InsertMany(many) = &*error.kind {
                    many.write_errors.iter().flatten().next()
                } else {
                    None
                };
                match (index.map(|it| lines[it.index]), Failure::from(error)) {
                    (Some(line), failure) => at(line, format!("the server refused this document: {failure}")),
                    (None, failure) => Problem::trouble(format!("cannot load {name}: {failure}")),
                }
            })?;
            count += batch.len() as u64;
        }
    }
}

/// Older tools write an offset as `+0000`, which the reader of Extended JSON refuses.
fn read_dates(value: &mut Value) {
    match value {
        Value::Object(fields) => match fields.get_mut("$date") {
            Some(date) if let Some(Ok(time)) = date.as_str().map(str::parse::<jiff::Timestamp>) => {
                *date = json!({ "$numberLong": time.as_millisecond().to_string() });
            }
            _ => fields.values_mut().for_each(read_dates),
        },
        Value::Array(values) => values.iter_mut().for_each(read_dates),
        _ => {}
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    NotYetKnown,
    Lines,
    InArray,
    AfterArray,
}

/// Cuts a file into its documents, so that only one is in memory at a time.
struct Documents<R> {
    bytes: Bytes<BufReader<R>>,
    form: Form,
    line: usize,
    /// The line of the latest document, or of whatever stood in its place.
    began_at: usize,
}

impl<R: Read> Documents<R> {
    fn new(file: R) -> Self {
        Self { bytes: BufReader::new(file).bytes(), form: Form::NotYetKnown, line: 1, began_at: 1 }
    }

    fn byte(&mut self) -> Result<Option<u8>, String> {
        let byte = self.bytes.next().transpose().map_err(|error| error.to_string())?;
        self.line += usize::from(byte == Some(b'\n'));
        Ok(byte)
    }

    fn next(&mut self) -> Result<Option<RawDocumentBuf>, String> {
        loop {
            self.began_at = self.line;
            match (self.byte()?, self.form) {
                (None, Form::InArray) => return Err("the file ends before its array does".to_owned()),
                (None, _) => return Ok(None),
                // The byte-order mark of UTF-8.
                (Some(0xEF | 0xBB | 0xBF), Form::NotYetKnown) | (Some(b' ' | b'\t' | b'\r' | b'\n'), _) => {}
                (Some(b','), Form::InArray) => {}
                (Some(b'['), Form::NotYetKnown) => self.form = Form::InArray,
                (Some(b']'), Form::InArray) => self.form = Form::AfterArray,
                (Some(b'{'), Form::NotYetKnown | Form::Lines | Form::InArray) => break,
                (Some(_), _) => return Err("this is not the start of a document, in JSON and UTF-8".to_owned()),
            }
        }
        self.form = if self.form == Form::InArray { Form::InArray } else { Form::Lines };
        let text = self.rest_of_document()?;
        let mut json: Value = serde_json::from_slice(&text).map_err(|error| {
            self.began_at += error.line().saturating_sub(1);
            format!("this is not JSON: {}", error.to_string().split(" at line").next().unwrap_or_default())
        })?;
        read_dates(&mut json);
        match Bson::try_from(json).map_err(|error| format!("this is not Extended JSON: {error}"))? {
            Bson::Document(document) => {
                RawDocumentBuf::try_from(&document).map(Some).map_err(|error| error.to_string())
            }
            _ => Err("this is one value, and not a document".to_owned()),
        }
    }

    fn rest_of_document(&mut self) -> Result<Vec<u8>, String> {
        let mut text = vec![b'{'];
        let mut depth = 1;
        let mut in_string = false;
        let mut is_escaped = false;
        while depth > 0 {
            let byte = self.byte()?.filter(|byte| text.len() < LARGEST_TEXT && !(in_string && *byte == b'\n'));
            let byte = byte.ok_or("the document that begins here does not end")?;
            match byte {
                b'"' if !is_escaped => in_string = !in_string,
                b'{' if !in_string => depth += 1,
                b'}' if !in_string => depth -= 1,
                _ => {}
            }
            is_escaped = byte == b'\\' && !is_escaped;
            text.push(byte);
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The documents, or the line of the first that is bad.
    fn read(text: &str) -> Result<Vec<RawDocumentBuf>, usize> {
        let mut documents = Documents::new(text.as_bytes());
        std::iter::from_fn(|| documents.next().map_err(|_| documents.began_at).transpose()).collect()
    }

    #[test]
    fn lines_and_arrays_read_the_same_however_they_were_saved() {
        let b = r#"{"a":[{"b":2}]}"#;
        let a = r#"{"_id":{"$numberLong":"1"},"s":"}\"{\\"}"#;
        let expected = vec![bson::rawdoc! { "_id": 1_i64, "s": "}\"{\\" }, bson::rawdoc! { "a": [{ "b": 2 }] }];
        for text in [format!("{a}\n{b}"), format!("\u{feff}{a}\r\n\r\n{b}\r\n"), format!("\u{feff}[{a},\r\n {b}]\n")] {
            assert_eq!(read(&text), Ok(expected.clone()), "{text}");
        }
    }

    #[test]
    fn a_date_is_read_however_its_offset_is_written() {
        for time in ["01.000Z", "01.000+0000", "01+00:00", "01-00"] {
            let read = read(&format!(r#"{{"a":[{{"$date":"1970-01-01T00:00:{time}"}}]}}"#));
            assert_eq!(read, Ok(vec![bson::rawdoc! { "a": [bson::DateTime::from_millis(1000)] }]));
        }
    }

    #[test]
    fn a_bad_line_is_named_by_its_number() {
        for bad in [r#"{"a":1"#, r#"{"a":"x}"#, "{a:1}", "5", r#"{"a":{"$oid":"x"}}"#, r#"{"$numberInt":"1"}"#] {
            assert_eq!(read(&format!("{{}}\n\n{bad}\n{{}}\n")), Err(3), "{bad}");
        }
        assert_eq!(read("[{},\n{}"), Err(2));
    }
}
