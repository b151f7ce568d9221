//! The bottom of a terminal while a run goes: what is running, and how far the run is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::lines::short_path;
use crate::model::event::{Event, ServiceState, Status};
use crate::plan::suite::{Suite, TestId};
use crate::terminal::style::{ACTIVE, BAD, DIM, GOOD, Palette};
use crate::text;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const BAR_WIDTH: usize = 20;
const MAX_ROWS: usize = 12;

pub struct Live {
    suite: Arc<Suite>,
    palette: Palette,
    started: Instant,
    total: usize,
    done: usize,
    failed: usize,
    /// Each with the number of its children that are running.
    tests: BTreeMap<TestId, (Instant, usize)>,
    busy_services: BTreeMap<usize, (Instant, String)>,
    drawn_rows: usize,
}

impl Live {
    pub fn new(suite: Arc<Suite>, palette: Palette, total: usize) -> Self {
        let (tests, busy_services) = Default::default();
        Self {
            suite,
            palette,
            started: Instant::now(),
            total,
            done: 0,
            failed: 0,
            tests,
            busy_services,
            drawn_rows: 0,
        }
    }

    pub fn on(&mut self, event: &Event) {
        match event {
            Event::TestStarted { test, at } => {
                self.tests.insert(*test, (*at, 0));
                self.change_parent(*test, 1);
            }
            Event::TestEnded { test, result } => {
                if self.tests.remove(test).is_some() {
                    self.change_parent(*test, -1);
                }
                if self.suite[*test].kind.is_leaf() {
                    self.done += 1;
                    self.failed +=
                        usize::from(result.status == Status::Failed && !result.tolerated);
                }
            }
            Event::Service {
                service,
                state: state @ (ServiceState::Starting | ServiceState::Stopping),
                ..
            } => {
                self.busy_services.insert(
                    service.id,
                    (Instant::now(), format!("service {} is {}", service.name, state.name())),
                );
            }
            Event::Service { service, .. } => drop(self.busy_services.remove(&service.id)),
            _ => {}
        }
    }

    fn change_parent(&mut self, test: TestId, change: isize) {
        if let Some((_, children)) =
            self.suite[test].parent.and_then(|parent| self.tests.get_mut(&parent))
        {
            *children = children.saturating_add_signed(change);
        }
    }

    /// The codes that remove what was last drawn.
    pub fn erase(&mut self) -> String {
        match std::mem::take(&mut self.drawn_rows) {
            0 => String::new(),
            rows => format!("\x1b[{rows}A\r\x1b[J"),
        }
    }

    pub fn draw(&mut self, height: usize, width: usize) -> String {
        let palette = self.palette;
        let spinner = palette.paint(
            ACTIVE,
            SPINNER[self.started.elapsed().as_millis() as usize / 80 % SPINNER.len()],
        );
        let tests = self.tests.iter().filter(|(_, (_, children))| *children == 0);
        let busy = self.busy_services.len() + tests.clone().count();
        let room = MAX_ROWS.min(height.saturating_sub(4));
        let row = |(since, name): (Instant, String)| {
            format!(
                "{spinner} {} {name}",
                palette.paint(DIM, format!("{:>6}", text::duration(since.elapsed())))
            )
        };
        let tests = tests.map(|(&test, (since, _))| (*since, short_path(&self.suite, test)));
        let mut rows = vec![palette.reset().to_owned()];
        rows.extend(self.busy_services.values().cloned().chain(tests).take(room).map(row));
        if busy > room {
            rows.push(palette.paint(DIM, format!("  and {} more", busy - room)));
        }
        rows.push(self.progress());
        self.drawn_rows = rows.len();
        // A row that wrapped would not be erased.
        rows.iter()
            .map(|row| format!("{}\n", console::truncate_str(row, width.saturating_sub(1), "…")))
            .collect()
    }

    fn progress(&self) -> String {
        let palette = self.palette;
        let filled = BAR_WIDTH * self.done / self.total.max(1);
        let bar = palette.paint(if self.failed > 0 { BAD } else { GOOD }, "━".repeat(filled))
            + &palette.paint(DIM, "─".repeat(BAR_WIDTH - filled));
        let failed = if self.failed > 0 {
            palette.paint(BAD, format!(", {} failed", self.failed))
        } else {
            String::new()
        };
        format!(
            "{bar} {}/{} done{failed} {}",
            self.done,
            self.total,
            palette.paint(DIM, text::duration(self.started.elapsed()))
        )
    }
}
