//! `archive pack` and `import`.

use std::fs;
use std::io::Cursor;

use flate2::read::GzDecoder;
use tar::EntryType;

use crate::harness::{Finished, Project, contract_data};
use crate::packed::{Files, below, files_in, gzip, run_files, tar, tgz, zip};

const WITH_ARTIFACTS: &str = "
    test:
      name: unit
      script: |
        echo hello
        mkdir -p out && echo report > out/report.txt
      artifacts: [out/*]
    ";

fn import(project: &Project, archive: impl AsRef<[u8]>, code: i32) -> Finished {
    project.write("given", archive);
    project.testfile(&["archive", "import", "given"]).exits(code)
}

#[track_caller]
fn assert_refused(archive: impl AsRef<[u8]>, cause: &str) {
    let project = Project::empty();
    import(&project, archive, 1).says("cannot import given").says(cause);
    let mut left = files_in(&project.root);
    left.retain(|name, _| {
        !["given", ".testfile/.gitignore", ".testfile/.incoming.lock"].contains(&&**name)
    });
    assert_eq!(left.keys().next(), None);
    assert_eq!((project.run_ids().len(), project.staged()), (0, 0));
}

/// A good run, and then an entry that no tar program would write so.
fn tgz_ending_in(name: &str, kind: EntryType, size: u64, content: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_link_name("../..").unwrap();
    header.set_size(size);
    header.set_cksum();
    let good = tar(&below("good", run_files("good")));
    let mut builder = tar::Builder::new(good[..good.len() - 1024].to_vec());
    builder.append(&header, content).unwrap();
    gzip(&builder.into_inner().unwrap())
}

fn with_record(edit: impl Fn(String) -> String) -> Files {
    let mut files = run_files("one");
    let record = String::from_utf8(files["run.yaml"].clone()).unwrap();
    files.insert("run.yaml".to_owned(), edit(record).into_bytes());
    files
}

#[test]
fn a_packed_run_arrives_byte_for_byte_as_tgz_and_as_zip() {
    let laptop = Project::new(WITH_ARTIFACTS);
    laptop.start(&[]).success();
    let id = laptop.last_run().id().to_owned();
    laptop.write(
        &format!(".testfile/runs/{id}/artifacts/{}", "long name é/".repeat(12) + "x"),
        "deep",
    );
    let default_name = format!("testfile-run-{id}.tgz");

    laptop.testfile(&["archive", "pack"]).success().says(&default_name);
    laptop.testfile(&["archive", "pack", "--run", &id[..12], "-o", "run.ZIP"]).success();

    for name in [&default_name, "run.ZIP"] {
        let other = Project::empty();
        let import =
            || laptop.testfile(&["archive", "import", name]).args(&[&other.root]).success();
        assert_eq!(import().stdout, format!("imported {id}\n"));
        assert_eq!(other.files_of_run(&id), laptop.files_of_run(&id));
        assert_eq!(other.read(".testfile/.gitignore"), "*\n");
        other.write(&format!(".testfile/runs/{id}/note"), "mine");
        import().says(&format!("skipped {id}"));
        assert_eq!(other.files_of_run(&id)["note"], b"mine");
    }
    let mut packed =
        tar::Archive::new(GzDecoder::new(fs::File::open(laptop.path(&default_name)).unwrap()));
    assert!(packed.entries().unwrap().all(|entry| entry.unwrap().path().unwrap().starts_with(&id)));
    let zipped = zip::ZipArchive::new(fs::File::open(laptop.path("run.ZIP")).unwrap()).unwrap();
    assert!(zipped.index_for_name("run.yaml").is_some());
}

#[cfg(unix)]
#[test]
fn the_systems_tar_reads_what_we_write_and_the_reverse() {
    let project = Project::empty();
    let mut files = run_files("one");
    let long = (0..400_000).flat_map(|line| format!("line {line}\n").into_bytes());
    files.insert("tests/long.log".to_owned(), long.collect());
    project.add_run("one", &files);

    project.sh(r#"
        chmod +x .testfile/runs/one/tests/unit.log
        mkdir plain other
        "$TESTFILE" archive pack -o /dev/stdout | tar xzf - -C plain
        tar czf - -C plain . | "$TESTFILE" archive import /dev/stdin other
        test -x other/.testfile/runs/one/tests/unit.log
        test ! -x other/.testfile/runs/one/run.yaml
    "#);

    assert!(files_in(&project.path("plain/one")) == files);
    assert!(files_in(&project.path("other/.testfile/runs/one")) == files);
}

#[test]
#[ignore = "needs the contract data"]
fn the_recorded_runs_and_archive_of_the_typescript_runner_import_unchanged() {
    let recorded = contract_data().join("recorded");
    let (project, packed) = (Project::empty(), "20270104-175427-80b6");

    import(&project, fs::read(recorded.join(format!("testfile-run-{packed}.tgz"))).unwrap(), 0);
    assert_eq!(project.files_of_run(packed), files_in(&recorded.join("runs").join(packed)));
    import(&project, zip(&below(".testfile/runs", files_in(&recorded.join("runs")))), 0);

    assert_eq!(project.run_ids().len(), 5);
    assert_eq!(files_in(&project.path(".testfile/runs")), files_in(&recorded.join("runs")));
}

#[test]
fn runs_are_found_wherever_other_tools_put_them() {
    let run = |directory: &str, id| below(directory, run_files(id));
    let one = |name: &str, content: Vec<u8>| Files::from([(name.to_owned(), content)]);
    let both = |a: Files, b: Files| a.into_iter().chain(b).collect::<Files>();
    let backslashed =
        run("x", "a").into_iter().map(|(name, content)| (name.replace('/', "\\"), content));
    let plain = tar(&run("x", "a"));
    let cases: [(Vec<u8>, &[&str]); 13] = [
        (zip(&run("services/shop/api/.testfile/runs/x", "a")), &["a"]),
        (zip(&both(one("app.tgz", tgz(&one("index.js", Vec::new()))), run("x", "a"))), &["a"]),
        (zip(&run_files("a")), &["a"]),
        (
            zip(&both(run("app/.testfile/runs/x", "a"), run("app/.testfile/runs/y", "b"))),
            &["a", "b"],
        ),
        (zip(&both(one("r.tgz", tgz(&run("1/2/3/4", "a"))), run("beside", "b"))), &["a", "b"]),
        (zip(&both(one("sub/r.tgz", tgz(&run("x", "a"))), run("1/2/3/4/5/6", "b"))), &["a", "b"]),
        (zip(&both(one("r.tgz", tgz(&run("x", "b"))), run_files("a"))), &["a", "b"]),
        (tgz(&one("r.zip", zip(&one("r.tar.gz", tgz(&run_files("a")))))), &["a"]),
        (zip(&backslashed.collect()), &["a"]),
        (tgz(&both(run("x", "a"), run("x/artifacts/inner", "b"))), &["a"]),
        (tgz(&both(one("run.yaml", b"on: push\n".to_vec()), run("x", "a"))), &["a"]),
        ([gzip(&plain[..700]), gzip(&plain[700..])].concat(), &["a"]),
        ([gzip(&plain), vec![0; 9000]].concat(), &["a"]),
    ];

    for (archive, ids) in cases {
        let project = Project::empty();
        import(&project, archive, 0);
        assert_eq!(project.run_ids(), ids);
        assert_eq!(project.files_of_run("a")["tests/unit.log"], b"ran in a\r\n");
    }
}

#[test]
fn a_record_saved_on_windows_is_imported_as_it_is() {
    let project = Project::empty();
    let files = with_record(|yaml| format!("\u{feff}{}\r\n\r\n", yaml.replace('\n', "\r\n")));

    import(&project, zip(&files), 0);

    assert_eq!(project.files_of_run("one"), files);
}

#[test]
fn what_is_no_archive_of_runs_is_refused() {
    assert_refused("", "it is empty");
    assert_refused("<html>Sign in</html>", "neither a gzipped tar nor a zip");
    assert_refused(gzip(&[b'x'; 2000]), "damaged");
    assert_refused(zip(&Files::new()), "holds no run");
    let wrap = |name: &str, content| zip(&Files::from([(name.to_owned(), content)]));
    assert_refused(wrap("r.tar", tar(&run_files("a"))), "`r.tar` may hold a run");
    let nested = (0..4).fold(zip(&run_files("a")), |inner, _| wrap("r.zip", inner));
    assert_refused(nested, "nested in more than 3 archives");
    let outer_and_inner = run_files("a").into_iter().chain(below("b", run_files("b"))).collect();
    assert_refused(zip(&outer_and_inner), "`b` is inside another run");
    let project = Project::empty();
    project.testfile(&["archive", "import", "absent.tgz"]).failure().says("absent.tgz");
    project.testfile(&["archive", "import", "."]).failure().says("it is a folder");
    project.testfile(&["archive", "pack"]).failure().says("no runs are recorded");
    project.testfile(&["archive"]).failure().says("Usage");
    assert!(!project.has(".testfile"));
}

#[test]
fn one_bad_record_keeps_the_whole_archive_out() {
    let beside_a_good_one = |bad: Files| {
        tgz(&below("a", run_files("good")).into_iter().chain(below("b", bad)).collect())
    };
    let refused = |edit: &dyn Fn(String) -> String, cause| {
        assert_refused(beside_a_good_one(with_record(edit)), cause);
    };

    refused(&|yaml| yaml.replace("id: one\n", ""), "cannot read `b/run.yaml`: it has no `id`");
    refused(&|yaml| yaml.split("tests:").next().unwrap().to_owned(), "tests");
    refused(&|yaml| yaml + "  - {path: ", "cannot read `b/run.yaml`");
    refused(&|_| String::new(), "cannot read `b/run.yaml`");
    refused(&|yaml| yaml + "deep: " + &"[".repeat(5000), "cannot read `b/run.yaml`");
    let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    refused(&|yaml| yaml + "a0: &a0 x\n" + &aliases, "cannot read `b/run.yaml`");
    for id in ["../out", "a/b", "'..'", "'a\\b'", "\"a\\e[2J\"", &"x".repeat(300)] {
        refused(&|yaml| yaml.replace("id: one", &format!("id: {id}")), "not a plain folder name");
    }
}

#[test]
fn links_and_entries_that_would_leave_the_directory_are_refused() {
    let elsewhere = Project::empty();
    let absolute = elsewhere.path("x").to_str().unwrap().to_owned();
    for name in ["../../../../x", "good/../../x", &absolute] {
        assert_refused(tgz_ending_in(name, EntryType::Regular, 1, b"x"), "would land outside");
        assert_refused(zip(&Files::from([(name.to_owned(), vec![])])), "would land outside");
    }
    assert_refused(zip(&Files::from([("..\\x".to_owned(), vec![])])), "would land outside");
    assert!(!elsewhere.has("x"));
    assert_refused(zip(&Files::from([("a/".repeat(30_000) + "x", vec![])])), "too long a name");
    assert_refused(tgz_ending_in("good/out", EntryType::Symlink, 0, b""), "`good/out` is a link");
    assert_refused(tgz_ending_in("good/out", EntryType::Link, 0, b""), "`good/out` is a link");
    assert_refused(
        tgz_ending_in("good/pipe", EntryType::Fifo, 0, b""),
        "neither a file nor a folder",
    );
    assert_refused(tgz_ending_in("good/run.yaml", EntryType::Regular, 1, b"x"), "there twice");
    let mut linked = zip::ZipWriter::new_append(Cursor::new(zip(&run_files("one")))).unwrap();
    linked.add_symlink("out", "..", zip::write::SimpleFileOptions::default()).unwrap();
    assert_refused(linked.finish().unwrap().into_inner(), "`out` is a link");
}

#[test]
fn an_archive_that_is_cut_or_has_a_bit_flipped_never_gives_a_changed_run() {
    let mut random = fastrand::Rng::with_seed(7);
    let files = run_files("one");
    for whole in [tgz(&files), zip(&files)] {
        for missing in [1, 8, 30, whole.len() / 2, whole.len() - 4] {
            assert_refused(&whole[..whole.len() - missing], "damaged or cut short");
        }
        for _ in 0..40 {
            let (project, mut damaged) = (Project::empty(), whole.clone());
            let at = random.usize(..whole.len());
            damaged[at] ^= 1 << random.u8(..8);
            project.write("given", damaged);
            let output = project.testfile(&["archive", "import", "given"]).0.output().unwrap();
            assert!(!String::from_utf8_lossy(&output.stderr).contains("panicked"), "byte {at}");
            match output.status.code() {
                Some(0) => assert_eq!(project.files_of_run("one"), files, "byte {at}"),
                code => assert_eq!((code, project.run_ids().len()), (Some(1), 0), "byte {at}"),
            }
        }
    }
    assert_refused(tgz_ending_in("good/short", EntryType::Regular, 9000, b"x"), "cut short");
}

#[test]
fn limits_are_named_and_can_be_raised() {
    assert_refused(
        tgz_ending_in("good/big", EntryType::Regular, 11 << 30, b""),
        "limit of 10240 MiB",
    );
    let endless_name = tgz_ending_in("x", EntryType::GNULongName, 5 << 20, &vec![b'a'; 5 << 20]);
    assert_refused(endless_name, "too much data outside its files");

    let mut files = run_files("one");
    files.insert("a/b/c/d/e/f/zeros".to_owned(), vec![0; 3 << 20]);
    let nested = zip(&Files::from([("one.tgz".to_owned(), tgz(&files))]));
    for archive in [tgz(&files), zip(&files), nested] {
        let project = Project::empty();
        project.write("given", archive);
        let import =
            |name, value| project.testfile(&["archive", "import", "given"]).env(name, value);
        import("TESTFILE_MAX_ARCHIVE_MIB", "2")
            .failure()
            .says("2 MiB, which TESTFILE_MAX_ARCHIVE_MIB raises");
        import("TESTFILE_MAX_ARCHIVE_ENTRIES", "9").failure().says("limit of 9 entries");
        import("TESTFILE_MAX_ARCHIVE_MIB", "2G").failure().says("`2G`, not a whole number");
        assert_eq!((project.run_ids().len(), project.staged()), (0, 0));
        import("TESTFILE_MAX_ARCHIVE_MIB", "4").success();
    }
}

#[test]
fn a_failed_pack_leaves_the_earlier_file_alone() {
    let project = Project::empty();
    project.add_run("one", &with_record(|yaml| yaml.replace("id: one", "id: ../one")));
    project.testfile(&["archive", "pack"]).failure().says("not a plain folder name");
    project.add_run("one", &run_files("one"));
    project
        .testfile(&["archive", "pack", "-o", "absent/x.tgz"])
        .failure()
        .says("cannot write absent/x.tgz");
    project
        .testfile(&["archive", "pack", "-o", ".testfile/runs/one/x.tgz"])
        .failure()
        .says("inside a stored run");
    #[cfg(unix)]
    {
        project.write("out/x.tgz", "").write("private", "key");
        project.testfile(&["archive", "pack", "-o", "out/x.tgz"]).success();
        let earlier = files_in(&project.path("out"));
        project.sh("ln -s ../../../private .testfile/runs/one/link");
        project.testfile(&["archive", "pack", "-o", "out/x.tgz"]).failure().says("link");
        assert_eq!(files_in(&project.path("out")), earlier);
    }
}

#[test]
fn imports_runs_and_readers_share_a_directory() {
    let project = Project::new("test: {name: unit, command: exit 0}");
    let ids: Vec<_> = (0..20).map(|number| format!("run-{number}")).collect();
    project.write("all.tgz", tgz(&ids.iter().flat_map(|id| below(id, run_files(id))).collect()));
    project.start(&[]).success();

    let imports: Vec<_> =
        (0..6).map(|_| project.testfile(&["archive", "import", "all.tgz"]).spawn()).collect();
    let others: Vec<_> =
        ["start", "runs", "start", "runs"].map(|word| project.testfile(&[word]).spawn()).into();

    let imported =
        imports.into_iter().map(|import| import.exits(0).stdout.matches("imported").count());
    assert_eq!(imported.sum::<usize>(), ids.len());
    for other in others {
        other.exits(0).never_says("warning");
    }
    assert_eq!((project.run_ids().len(), project.staged()), (23, 0));
    assert!(ids.iter().all(|id| project.files_of_run(id) == run_files(id)));
}

#[test]
fn an_own_run_that_was_deleted_and_imported_again_is_kept() {
    let project = Project::new("test: {name: unit, command: exit 0}");
    project.start(&[]).success();
    let first = project.last_run();
    project.testfile(&["archive", "pack", "-o", "first.tgz"]).success();
    fs::remove_dir_all(&first.directory).unwrap();

    project.testfile(&["archive", "import", "first.tgz"]).success();
    project.start(&[]).env("TESTFILE_KEEP_RUNS", "1").success();

    assert!(project.run_ids().iter().any(|id| id == first.id()));
}

#[cfg(unix)]
#[test]
fn an_interrupted_import_leaves_nothing_behind() {
    use std::io::Read;

    use flate2::{Compression, write::GzEncoder};

    let project = Project::empty();
    let mut call = project.testfile(&["archive", "import", "/dev/stdin"]);
    call.0.stdin(std::process::Stdio::piped());
    let mut import = call.spawn();
    let mut header = tar::Header::new_gnu();
    header.set_size(9 << 30);
    let pipe = GzEncoder::new(import.child().stdin.take().unwrap(), Compression::none());
    let feeder = std::thread::spawn(move || {
        tar::Builder::new(pipe).append_data(
            &mut header,
            "one/big",
            std::io::repeat(0).take(9 << 30),
        )
    });

    crate::harness::wait_until("the scratch folder", || project.staged() == 1);
    import.signal("SIGINT");

    import.exits(1).says("interrupted");
    assert!(feeder.join().unwrap().is_err());
    assert_eq!((project.run_ids().len(), project.staged()), (0, 0));
}
