//! A run as Markdown, for the job summary and the pull-request comment.
//!
//! Whatever a Testfile or a test wrote stands in code spans and fences, where nothing is markup.
//! It also stays unescaped there, so that the runner still finds the secrets that it masks.

use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};

use super::failures;
use crate::analysis::catalog::Catalog;
use crate::analysis::diff::Diff;
use crate::analysis::rerun_command::RerunCommand;
use crate::model::record::{
    Merged, MergedRun, RunRecord, Status, TestEntry, describe_pairs, without_shard,
};
use crate::store::cases;
use crate::store::history::History;
use crate::store::run::Run;
use crate::terminal::style::Palette;
use crate::text;
use crate::view::console::tree;
use crate::view::markdown::{self, code, fenced};
use crate::view::text::explain::render_comparison;

/// A summary above 1 MiB is dropped whole. The last failure may reach a little past this.
const SUMMARY_BYTES: usize = 900 << 10;
/// A comment may have 65,536 characters.
const COMMENT_BYTES: usize = 60_000;
const FAILURES_WITH_LOG: usize = 30;
const CASES_PER_FAILURE: usize = 10;
const SLOWEST: usize = 10;
/// A longer table is folded away.
const OPEN_ROWS: usize = 40;

pub fn for_job(run: &Run, remarks: &[String]) -> String {
    let record = &run.record;
    let mut page = Page::begin(record, remarks, SUMMARY_BYTES);
    let failures = failures::of(run);
    if !failures.is_empty() {
        page.text.push_str("### Failures\n\n");
    }
    let mut rest = failures.as_slice();
    while let [test, others @ ..] = rest
        && failures.len() - rest.len() < FAILURES_WITH_LOG
        && page.text.len() < SUMMARY_BYTES
    {
        let (mark, name, cause) = (mark(test), code(&test.title()), code(&failures::cause(test)));
        let _ = writeln!(page.text, "{mark} {name}: {cause}\n");
        page.failed_cases(run, test);
        page.text.push_str(&fenced(&failures::log_end(run, test)));
        let command = RerunCommand::new(record, test).format_for_summary();
        let _ = writeln!(page.text, "To run it again: {}\n", markdown::format_full_code(&command));
        rest = others;
    }
    page.failures("More failures", run, rest);
    page.add_comparison(run);
    if let Some(merged) = &record.merged {
        page.legs(merged);
    }
    page.slowest(record);
    if record.merged.is_some() {
        page.tests_by_leg(record)
    } else {
        page.tests(record)
    }
    page.text
}

/// Without logs: unlike a summary, a comment is not searched for the repository's secrets.
pub fn for_comment(run: &Run, remarks: &[String], link: Option<&str>) -> String {
    let mut page = Page::begin(&run.record, remarks, COMMENT_BYTES);
    if let Some(link) = link {
        let _ = writeln!(page.text, "[Logs and the full summary]({link})\n");
    }
    page.failures("Failures", run, &failures::of(run));
    if let Some(merged) = &run.record.merged {
        page.legs(merged);
    }
    page.text
}

struct Page {
    text: String,
    limit: usize,
}

impl Page {
    fn begin(record: &RunRecord, remarks: &[String], limit: usize) -> Self {
        let mut page = Self { text: String::new(), limit };
        let missing = record.missing();
        let leg = MergedRun::of(record).label();
        let facts = [
            Some(tree::counts(record.leaves(), Palette { is_coloured: false })),
            Some(text::millis(record.duration_ms)),
            Some(format!("exit code {}", record.exit_code)),
            record.cancelled.then(|| "**cancelled**".to_owned()),
            (!leg.is_empty()).then(|| code(&leg)),
            Some(format!("run {}", code(&record.id))),
        ];
        let _ = writeln!(
            page.text,
            "## {} Testfile: {}{}\n\n{}\n",
            symbol(record.status),
            record.status.name(),
            if missing.is_some() { ", incomplete" } else { "" },
            facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
        );
        page.text.extend(remarks.iter().map(|remark| format!("> {remark}\n\n")));
        if let Some(missing) = missing {
            page.table("Missing legs", &["Leg"], missing.legs.iter().map(|leg| vec![code(leg)]));
            let tests = missing.tests.iter().map(|path| vec![code(path)]);
            page.table("Tests that nobody ran", &["Test"], tests);
        }
        page
    }

    /// Takes at most half of the room that is left, so that later tables get some too.
    fn table(
        &mut self,
        title: &str,
        head: &[impl AsRef<str>],
        mut rows: impl ExactSizeIterator<Item = Vec<String>>,
    ) {
        let total = rows.len();
        let end = self.text.len() + self.limit.saturating_sub(self.text.len()) / 2;
        let head = table_row(head) + &"|---".repeat(head.len()) + "|\n";
        if total == 0 || self.text.len() + head.len() > end {
            return;
        }
        let is_folded = total > OPEN_ROWS;
        let _ = match is_folded {
            true => write!(self.text, "<details><summary>{title} ({total})</summary>\n\n{head}"),
            false => write!(self.text, "### {title}\n\n{head}"),
        };
        let mut shown = 0;
        while let Some(row) = rows.next().map(|cells| table_row(&cells))
            && self.text.len() + row.len() <= end
        {
            self.text.push_str(&row);
            shown += 1;
        }
        if shown < total {
            let _ = writeln!(self.text, "\n… and {} more in the run's record.", total - shown);
        }
        self.text.push_str(if is_folded { "\n</details>\n\n" } else { "\n" });
    }

    fn failures(&mut self, title: &str, run: &Run, failures: &[&TestEntry]) {
        let row = |test: &&TestEntry| {
            let cause = failures::cause(test) + &cases::failed_in_brief(run, test);
            vec![format!("{} {}", mark(test), code(&test.title())), code(&cause)]
        };
        self.table(title, &["Test", "Cause"], failures.iter().map(row));
    }

    fn failed_cases(&mut self, run: &Run, test: &TestEntry) {
        for case in cases::failed(run, test).take(CASES_PER_FAILURE) {
            let _ = writeln!(self.text, "- {}", markdown::case(&case));
        }
        let failed = test.cases.as_ref().map_or(0, |cases| cases.failed);
        if failed > CASES_PER_FAILURE {
            let more = text::count(failed - CASES_PER_FAILURE, "more case");
            let _ = writeln!(self.text, "- … and {more}");
        }
        self.text.extend((failed > 0).then_some('\n'));
    }

    /// Adds nothing unless the history that holds `run` has a baseline for it.
    fn add_comparison(&mut self, run: &Run) {
        let compare = || {
            let history = History { directory: run.directory.ancestors().nth(2)?.to_owned() };
            // Most jobs start with an empty history; indexing would only parse `run` again.
            history.ids().ok().filter(|ids| ids.len() > 1)?;
            let diff = Diff::from_baseline(&Catalog::open(&history).ok()?, run)?;
            Some(render_comparison(&diff.base, &diff.changes))
        };
        let fits = |section: &String| self.text.len() + section.len() < self.limit;
        // One heading level lower than in `explain`.
        if let Some(section) = compare().filter(|section| !section.is_empty()).filter(fits) {
            let _ = write!(self.text, "#{section}");
        }
    }

    fn legs(&mut self, merged: &Merged) {
        let rows = merged.runs.iter().map(|leg| {
            let job = leg.ci.as_ref().and_then(|ci| ci.job.as_deref());
            vec![
                code(job.unwrap_or_default()),
                code(&leg.label()),
                format!("{} {}", symbol(leg.status), leg.status.name()),
                text::millis(leg.duration_ms),
                leg.attempt().to_string(),
                code(&leg.id),
            ]
        });
        self.table("Legs", &["Job", "Leg", "Status", "Duration", "Attempt", "Run"], rows);
        let earlier: Vec<_> = merged
            .superseded
            .iter()
            .flat_map(|leg| leg.failures.iter().map(move |test| (leg, test)))
            .collect();
        let rows = earlier.iter().map(|(leg, test)| {
            let cause = code(&failures::cause(test));
            vec![code(&test.path), code(&leg.label()), leg.attempt().to_string(), cause]
        });
        self.table("Failures in earlier attempts", &["Test", "Leg", "Attempt", "Cause"], rows);
    }

    fn slowest(&mut self, record: &RunRecord) {
        let mut ran: Vec<_> = record
            .leaves()
            .filter(|test| !test.cached && test.status != Status::Skipped)
            .filter(|test| test.duration_ms.is_some())
            .collect();
        ran.sort_by_key(|test| std::cmp::Reverse(test.duration_ms));
        // Among a few tests, the table of all says it.
        if ran.len() > 2 {
            let row = |test: &&TestEntry| vec![code(&test.title()), duration(test)];
            self.table("Slowest tests", &["Test", "Duration"], ran.iter().take(SLOWEST).map(row));
        }
    }

    fn tests(&mut self, record: &RunRecord) {
        let row = |test: &TestEntry| {
            let artifacts = Some(test.artifacts.len()).filter(|&count| count > 0);
            vec![
                code(&test.path),
                format!("{} {}", mark(test), status(test)),
                duration(test),
                if test.cached { "hit" } else { "" }.to_owned(),
                artifacts.map_or_default(|count| count.to_string()),
            ]
        };
        let head = ["Test", "Status", "Duration", "Cache", "Artifacts"];
        self.table("Tests", &head, record.tests.iter().map(row));
    }

    /// A column per set of variants. Shards share one, since each test is on only one of them.
    fn tests_by_leg(&mut self, record: &RunRecord) {
        let mut columns = IndexSet::new();
        let mut rows: IndexMap<&str, IndexMap<usize, &TestEntry>> = IndexMap::new();
        for test in record.leaves() {
            let (column, _) = columns.insert_full(describe_pairs(&without_shard(&test.variants)));
            let cell = rows.entry(&test.path).or_default().entry(column).or_insert(test);
            if test.status.is_bad() {
                *cell = test;
            }
        }
        rows.sort_by_cached_key(|_, cells| !cells.values().any(|test| test.status.is_bad()));
        let name = |column: &String| if column.is_empty() { "Result".into() } else { code(column) };
        let head: Vec<_> =
            ["Test".to_owned()].into_iter().chain(columns.iter().map(name)).collect();
        let cell = |test: &&TestEntry| match test.status {
            Status::Passed if test.cached => format!("{} cached", mark(test)),
            Status::Passed if !test.is_flaky() => format!("{} {}", mark(test), duration(test)),
            _ => format!("{} {}", mark(test), status(test)),
        };
        let rows = rows.iter().map(|(path, cells)| {
            let cells = (0..columns.len()).map(|at| cells.get(&at).map_or_default(cell));
            [code(path)].into_iter().chain(cells).collect()
        });
        self.table("Tests by leg", &head, rows);
    }
}

fn table_row(cells: &[impl AsRef<str>]) -> String {
    // Parsers disagree on `\\|`, so a zero-width space parts a backslash from our escape.
    let escape = |cell: &str| cell.replace("\\|", "\\\u{200b}|").replace('|', "\\|");
    cells.iter().map(|cell| format!("| {} ", escape(cell.as_ref()))).collect::<String>() + "|\n"
}

fn symbol(status: Status) -> &'static str {
    match status {
        Status::Passed => "✅",
        Status::Failed => "❌",
        Status::Aborted => "🛑",
        Status::Skipped => "➖",
    }
}

fn mark(test: &TestEntry) -> &'static str {
    if test.tolerated || test.is_flaky() { "⚠️" } else { symbol(test.status) }
}

fn status(test: &TestEntry) -> String {
    let remark = match test.attempts {
        Some(attempts) if test.is_flaky() => format!(" at attempt {attempts}"),
        _ if test.tolerated => ", tolerated".to_owned(),
        _ if test.blocked => " after a failure".to_owned(),
        _ => String::new(),
    };
    test.status.name().to_owned() + &remark
}

fn duration(test: &TestEntry) -> String {
    test.duration().map_or_default(text::duration)
}
