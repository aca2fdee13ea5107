//! One piece of work, already checked. A stream runs it at once; a graph keeps it and runs it at each launch.

use std::sync::Arc;

use super::Stream;
use super::event::Event;
use super::values::Values;
use crate::abi::{Code, HostFunction};
use crate::error::Result;
use crate::graph::Graph;
use crate::graph::memory::GraphMemory;
use crate::launch::Launch;
use crate::memory::copy::Copy;
use crate::memory::fill::Fill;

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a launch must not allocate")]
pub enum Operation {
    Kernel(Launch),
    Copy(Copy),
    Fill(Fill),
    Host { function: HostFunction, data: usize },
    Values(Values),
    Record(Arc<Event>),
    Wait(Arc<Event>),
    Child(Arc<Graph>),
    Allocate(Arc<GraphMemory>),
    Free(Arc<GraphMemory>),
    Empty,
}

impl Operation {
    pub fn run(&self, stream: &Stream) -> Result {
        match self {
            Self::Kernel(launch) => launch.run(stream),
            Self::Copy(copy) => copy.run(stream),
            Self::Fill(fill) => fill.run(stream),
            &Self::Host { function, data } => stream.call(move |state| {
                if state == Code::SUCCESS {
                    function(data);
                }
            }),
            Self::Values(values) => values.run(stream),
            Self::Record(event) => event.record_now(stream),
            Self::Wait(event) => event.hold_up(stream),
            Self::Child(graph) => graph.run(stream),
            Self::Allocate(memory) => memory.allocate(),
            Self::Free(memory) => memory.free(),
            Self::Empty => Ok(()),
        }
    }
}
