//! Secrets in artifacts and in the members of archives.

use std::io::{self, Cursor, Read, Write};

use testfile::secrets::file::FileMasker;
use zip::write::SimpleFileOptions;

use super::{TOKEN, build_masker};
use crate::harness::{Finished, Project};

type Members = Vec<(String, Vec<u8>)>;

fn create_zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        writer.start_file(name, SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn create_gzip(content: &[u8]) -> Vec<u8> {
    read_all(flate2::read::GzEncoder::new(content, flate2::Compression::fast()))
}

fn create_tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        let size = content.len().to_string();
        builder.append_pax_extensions([("size", size.as_bytes()), ("mtime", b"1")]).unwrap();
        builder.append_data(&mut header, name, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut content = Vec::new();
    reader.read_to_end(&mut content).unwrap();
    content
}

fn read_zip(bytes: &[u8]) -> Members {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let read_member = |index| {
        let member = archive.by_index(index).unwrap();
        (member.name().unwrap().into_owned(), read_all(member))
    };
    let count = zip::ZipArchive::new(Cursor::new(bytes)).unwrap().len();
    (0..count).map(read_member).collect()
}

fn read_tar_gz(bytes: &[u8]) -> Members {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(bytes));
    let entries = archive.entries().unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.path().unwrap().display().to_string(), read_all(entry))).collect()
}

/// Runs a test whose only artifact has `content`, and returns the stored bytes.
fn store_artifact(content: &[u8], secret: &str) -> (Option<Vec<u8>>, Finished) {
    let project = Project::new("test: {name: t, artifacts: [file], command: 'true'}");
    project.write("file", content);
    let output = project.start(&[]).env("TESTFILE_SECRET_A", secret).success();
    (read_first_artifact(&project), output)
}

fn read_first_artifact(project: &Project) -> Option<Vec<u8>> {
    let run = project.last_run();
    let reference = run.test("t")["artifacts"][0].as_str()?;
    Some(std::fs::read(run.directory.join(reference)).unwrap())
}

#[test]
fn an_xml_escaped_secret_is_masked() {
    let (stored, _) = store_artifact(b"<a>salt&amp;pepper</a>", "salt&pepper");
    assert_eq!(stored.unwrap(), b"<a>***</a>");
}

#[test]
fn a_url_from_an_env_file_is_masked_as_in_the_log() {
    let project = Project::new(
        "envFile: .env\ntest: {name: t, artifacts: [file], command: 'echo $DATABASE_URL | tee file'}",
    );
    project.write(".env", "DATABASE_URL=postgres://app:swordfish@db/app\n").start(&[]).success();
    assert_eq!(project.last_run().log("t"), "***\n");
    assert_eq!(read_first_artifact(&project).unwrap(), b"***\n");
}

#[test]
fn a_placeholder_password_changes_no_artifact() {
    for content in [&b"<testsuite name='postgres'><testcase name='a'/></testsuite>"[..], b"\0test"]
    {
        let project =
            Project::new("envFile: .env\ntest: {name: t, artifacts: [file], command: 'true'}");
        project.write(".env", "POSTGRES_PASSWORD=test\nPGPASSWORD=postgres\n");
        project.write("file", content).start(&[]).success();
        assert_eq!(read_first_artifact(&project).unwrap(), content);
    }
}

#[test]
fn a_trace_zip_is_masked_and_still_opens() {
    let network = format!(r#"{{"name":"authorization","value":"Bearer {TOKEN}"}}"#);
    let trace = create_zip(&[
        ("screenshot.jpeg", b"\xff\xd8\0"),
        ("trace.network", network.as_bytes()),
        (&format!("resources/{TOKEN}.txt"), b"text"),
        ("dump.bin", format!("\0{TOKEN}").as_bytes()),
        ("trace.trace", b"{}"),
    ]);
    let (stored, output) = store_artifact(&trace, TOKEN);
    output.says("dump.bin in the artifact file is emptied");
    let expected: [(&str, &[u8]); 5] = [
        ("screenshot.jpeg", b"\xff\xd8\0"),
        ("trace.network", br#"{"name":"authorization","value":"Bearer ***"}"#),
        ("resources/***.txt", b"text"),
        ("dump.bin", b""),
        ("trace.trace", b"{}"),
    ];
    assert_eq!(read_zip(&stored.unwrap()), expected.map(|(name, it)| (name.into(), it.into())));
}

#[test]
fn a_zip_that_an_html_report_embeds_is_masked() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    const URL_START: &str = "data:application/zip;base64,";
    let embed =
        |content: &str| BASE64_STANDARD.encode(create_zip(&[("a.json", content.as_bytes())]));
    let (harmless, secret) = (embed("harmless"), embed(TOKEN));
    // The start of the URL crosses the boundary of a chunk.
    let padding = ".".repeat((64 << 10) - 10);
    let page = format!("{padding}{URL_START}{harmless}\"{URL_START}{secret}</template>{TOKEN}");

    let stored = String::from_utf8(store_artifact(page.as_bytes(), TOKEN).0.unwrap()).unwrap();

    let start = format!("{padding}{URL_START}{harmless}\"{URL_START}");
    let payload = stored.strip_circumfix(&start, "</template>***").unwrap();
    let members = read_zip(&BASE64_STANDARD.decode(payload).unwrap());
    assert_eq!(members, [("a.json".into(), b"***".into())]);
}

#[test]
fn nested_archives_are_masked() {
    let long_name = format!("{}/{TOKEN}", "d".repeat(120));
    // The token crosses the boundary of the first chunk, and the member outgrows the memory buffer.
    let padding = ".".repeat((256 << 10) - 20);
    let log = format!("{padding}{TOKEN}{}", padding.repeat(4));
    let inner = create_zip(&[("log.gz", &create_gzip(log.as_bytes()))]);
    let tar = create_tar(&[("inner.zip", &inner), (&long_name, TOKEN.as_bytes()), ("last", b"x")]);
    let members = read_tar_gz(&store_artifact(&create_gzip(&tar), TOKEN).0.unwrap());

    let stored_log = read_all(flate2::read::GzDecoder::new(&read_zip(&members[0].1)[0].1[..]));
    assert!(stored_log == log.replace(TOKEN, "***").as_bytes());
    assert_eq!(members[1], (long_name.replace(TOKEN, &"*".repeat(44)), b"***".into()));
    assert_eq!(members[2], ("last".into(), b"x".into()));
}

#[test]
fn an_archive_without_a_secret_is_stored_unchanged() {
    let tar = create_tar(&[("a.zip", &create_zip(&[("a", b"\0binary"), ("b", b"text")]))]);
    let gzip = create_gzip(&tar);
    let truncated = create_gzip(b"text")[..16].to_vec();
    let padded = [gzip.clone(), vec![0; 100]].concat();
    for content in [create_zip(&[("a.tgz", &gzip)]), tar, gzip, truncated, padded] {
        assert_eq!(store_artifact(&content, TOKEN).0.unwrap(), content);
    }
}

#[test]
fn an_archive_that_cannot_be_searched_is_left_out() {
    let nested = (0..9).fold(TOKEN.as_bytes().to_vec(), |content, _| create_gzip(&content));
    let truncated = create_zip(&[("a", TOKEN.repeat(9).as_bytes())])[..90].to_vec();
    for (content, cause) in [(nested, "nested past the limit"), (truncated, "cannot be searched")] {
        let (stored, output) = store_artifact(&content, TOKEN);
        assert_eq!(stored, None);
        output.says("the artifact file is left out").says(cause);
    }
}

#[test]
fn the_decompression_limit_counts_all_members() {
    let (masker, directory) = (build_masker(&[TOKEN]), tempfile::tempdir().unwrap());
    let member = create_gzip(&vec![b'.'; 600 << 10]);
    let copy = |members: &[(&str, &[u8])]| {
        let file_masker = FileMasker::new(&masker, directory.path(), 1 << 20);
        file_masker.copy(&mut &create_zip(members)[..], &mut io::sink())
    };
    assert!(copy(&[("a", &member)]).is_ok());
    let error = copy(&[("a", &member), ("b", &member)]).unwrap_err();
    assert!(error.to_string().contains("decompresses to more than 1 MiB"), "{error}");
}

#[test]
fn compression_formats_without_a_decoder_are_left_out_of_a_run_with_secrets() {
    let project = Project::new("test: {name: t, command: 'true', artifacts: [out]}");
    let formats: [(&str, &[u8]); 5] = [
        ("xz", b"\xfd7zXZ\0\0\x04"),
        ("zstd", b"\x28\xb5\x2f\xfd\x04"),
        ("bzip2", b"BZh91AY&SY"),
        ("7z", b"7z\xbc\xaf\x27\x1c\0\x04"),
        ("lz4", b"\x04\x22\x4d\x18\x64"),
    ];
    for (name, header) in formats {
        project.write(&format!("out/{name}"), header);
        project.write(&format!("out/{name}.zip"), create_zip(&[("member", header)]));
        project.write(&format!("out/{name}.tgz"), create_gzip(&create_tar(&[("member", header)])));
    }
    project.write("out/text", "BZh9 is text");
    let count_artifacts = || project.last_run().test("t")["artifacts"].as_array().unwrap().len();
    project.start(&[]).success();
    assert_eq!(count_artifacts(), 16);
    let mut finished = project.start(&[]).env("TESTFILE_SECRET_A", TOKEN).success();
    for (name, _) in formats {
        finished =
            finished.says(&format!("out/{name} is left out: {name} data cannot be searched"));
    }
    assert_eq!(count_artifacts(), 1);
}
