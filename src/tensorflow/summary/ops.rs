//! Summaries as ops of a graph. Each is an alias of the values that it logs; they are encoded when they are written.

use std::borrow::Borrow;

use super::{Dashboard, Logged, Summary, SummaryRole};
use crate::data::Array;
use crate::error::Result;
use crate::graph::{Collection, Fetch, GraphKeys, Reference, ToReference, default_graph, record_stateful};
use crate::ir::{NodeId, Op, Operations, Scope, Unary, Value};
use crate::trace::{Call, Recording, State, Tensor};

/// A summary op, or several merged. Fetching it gives a [`Summary`].
#[derive(Clone, Debug)]
pub struct SummaryOp {
    /// The op itself, which carries any mistake.
    place: Tensor,
    parts: Vec<(Logged, Tensor)>,
}

/// Logs one number, as a point of a curve. Its tag is `name` in the current scope, with a suffix if another summary has
/// that. Like the other four kinds, it adds itself to [`GraphKeys::SUMMARIES`].
#[track_caller]
pub fn scalar(name: &str, value: Tensor) -> SummaryOp {
    record_tensor(Call::here("summary::scalar"), name, Dashboard::Scalar, value)
}

/// Logs how the elements of a tensor are distributed.
#[track_caller]
pub fn histogram(name: &str, values: Tensor) -> SummaryOp {
    record_tensor(Call::here("summary::histogram"), name, Dashboard::Histogram, values)
}

/// Logs a picture, or a batch of them. See [`FileWriter::add_image`](super::FileWriter::add_image).
#[track_caller]
pub fn image(name: &str, pixels: Tensor) -> SummaryOp {
    record_tensor(Call::here("summary::image"), name, Dashboard::Image, pixels)
}

/// Logs a sound, or a batch of them. See [`FileWriter::add_audio`](super::FileWriter::add_audio).
#[track_caller]
pub fn audio(name: &str, samples: Tensor, sample_rate: u32) -> SummaryOp {
    record_tensor(Call::here("summary::audio"), name, Dashboard::Audio { sample_rate }, samples)
}

/// Logs a text, which TensorBoard shows as Markdown.
#[track_caller]
pub fn text(name: &str, text: &str) -> SummaryOp {
    SummaryOp::of(record_stateful(Call::here("summary::text"), &[], |state, _| {
        add(state, name, Dashboard::Text, Op::constant(text.as_bytes().into()), &[])
    }))
}

/// One op that runs all of `summaries`.
#[track_caller]
pub fn merge(summaries: impl IntoIterator<Item = impl Borrow<SummaryOp>>) -> SummaryOp {
    let members: Vec<_> = summaries.into_iter().map(|summary| summary.borrow().place).collect();
    SummaryOp::of(record_stateful(Call::here("summary::merge"), &members, |state, values| {
        let members = values.iter().map(|member| member.node).collect();
        let id = state.add_place(SummaryRole::Merge { members }.into())?;
        let scope = state.names.reserve(&state.builder.context().scope.qualify("Merge"));
        state.builder.edit_meta(id, |meta| meta.scope = Scope::new(&scope));
        state.names.assign(&state.builder.graph(), id, &format!("{scope}/MergeSummary"));
        Ok(id)
    }))
}

/// One op that runs the summaries that the default graph has so far.
#[track_caller]
pub fn merge_all() -> SummaryOp {
    merge(default_graph().collection(GraphKeys::SUMMARIES).summaries())
}

fn record_tensor(call: Call, name: &str, dashboard: Dashboard, tensor: Tensor) -> SummaryOp {
    SummaryOp::of(record_stateful(call, &[tensor], |state, values| {
        dashboard.layout(&state.builder.ty(values[0]))?;
        add(state, name, dashboard, Op::Unary(Unary::Identity), values)
    }))
}

fn add(state: &mut State, name: &str, dashboard: Dashboard, op: Op, args: &[Value]) -> Result<NodeId> {
    Scope::split(name)?;
    let (id, scope) = (state.builder.try_add(op, args)?, state.builder.context().scope);
    state.name(id, &scope, name)?;
    // Tags are apart from names, so that a summary of the tensor `loss` can be `loss` and not `loss_1`.
    let tag = state.tags.reserve(&scope.qualify(name)).to_string();
    state.roles.insert(id, SummaryRole::Log(Logged { tag, dashboard }).into());
    state.collect(&[GraphKeys::SUMMARIES], id.value());
    Ok(id)
}

impl SummaryOp {
    fn of(place: Tensor) -> Self {
        let parts = Recording::resolve(place).map(|(graph, value)| {
            let parts = graph.state().view(|operations| parts(operations, value.node));
            parts.into_iter().map(|(logged, id)| (logged, graph.tensor(id.value()))).collect()
        });
        Self { place, parts: parts.unwrap_or_default() }
    }
}

/// The summaries that an op is or merges, each once.
fn parts(operations: Operations<'_>, id: NodeId) -> Vec<(Logged, NodeId)> {
    let (mut parts, mut stack, mut seen) = (Vec::new(), vec![id], rustc_hash::FxHashSet::default());
    while let Some(id) = stack.pop() {
        match operations.extension(id).filter(|_| seen.insert(id)) {
            Some(SummaryRole::Log(logged)) => parts.push((logged.clone(), id)),
            Some(SummaryRole::Merge { members }) => stack.extend(members.iter().rev()),
            None => {}
        }
    }
    parts
}

impl ToReference for SummaryOp {
    fn reference(&self) -> Reference<'_> {
        Reference::Tensor(self.place)
    }
}

impl Fetch for SummaryOp {
    type Output = Summary;

    fn references(&self) -> Vec<Reference<'_>> {
        [self.place].into_iter().chain(self.parts.iter().map(|part| part.1)).map(Reference::Tensor).collect()
    }

    fn assemble(&self, next: &mut dyn FnMut() -> Array) -> Summary {
        next();
        Summary(self.parts.iter().map(|(logged, _)| (logged.clone(), next())).collect())
    }
}

impl Collection {
    /// The members that are summaries, to [`merge`]. Needs the `tensorboard` feature.
    pub fn summaries(&self) -> Vec<SummaryOp> {
        let mut members = self.members.clone();
        self.graph.view(|operations| {
            members.retain(|it| operations.extension::<SummaryRole>(it.node).is_some());
        });
        members.into_iter().map(|member| SummaryOp::of(self.graph.0.tensor(member))).collect()
    }
}
