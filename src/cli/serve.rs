//! `testfile serve`.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use crate::STACK_BYTES;
use crate::analysis::catalog::Catalog;
use crate::process::Interrupts;
use crate::store::history::History;
use crate::view::output;
use crate::view::web::{self, Site};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 7357)]
    port: u16,
    /// What to call the project; by default its folder's name
    #[arg(long)]
    name: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let catalog = Catalog::open(&History::at(&args.path)?)?;
    catalog.unreadable.iter().for_each(|cause| output::warn(cause));
    let site = Site::new(catalog, args.name.clone());
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.thread_stack_size(STACK_BYTES).enable_all().build()?;
    let result = runtime.block_on(async {
        let mut interrupts = Interrupts::listen().context("cannot listen for signals")?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on port {}; `--port 0` picks a free one", args.port)
        })?;
        output::print(&format!("http://{}\n", listener.local_addr()?))?;
        tokio::select! {
            served = web::serve(listener, site) => Ok(served?),
            _ = interrupts.next() => Ok(()),
        }
    });
    // Open pages never hang up by themselves.
    runtime.shutdown_background();
    result
}
