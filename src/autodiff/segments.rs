//! Loops in segments, so that reverse mode keeps about 2√n of their n states.
//!
//! Reverse mode keeps the state before each trip of a loop, and computes the trip again. So a loop of √n trips around one
//! of √n keeps the start of each segment, and the states of one segment at a time.

use super::loops::as_scan;
use crate::data::Shape;
use crate::error::Result;
use crate::ir::{Builder, Control, Cut, Graph, Op, Scan, Subgraph, Value, composite};

/// A shorter loop would save few states for the second pass that segments cost.
const MIN_TRIPS: usize = 16;
/// A loop whose states would take more than this goes in segments without being asked.
const MAX_HISTORY_BYTES: usize = 128 << 20;
/// A longer one is more likely a mistake than a plan, and running out of memory says so sooner than running it would.
const MAX_TRIPS: usize = u32::MAX as usize;

pub(super) fn is_too_long(scan: Scan, body: &Subgraph) -> bool {
    let state: usize = body.parameters()[..scan.carries].iter().map(|ty| ty.bytes()).fold(0, usize::saturating_add);
    (MIN_TRIPS..=MAX_TRIPS).contains(&scan.len) && state.saturating_mul(scan.len) > MAX_HISTORY_BYTES
}

/// The graph with each of its loops in segments.
pub(super) fn throughout(graph: &Graph) -> Result<Graph> {
    composite::expand_all(graph, |op| matches!(op, Op::Call(_)))?.translate(Builder::new(), |b, node, args| {
        let segmented = || match &node.op {
            Op::Control(control, bodies) => as_scan(*control, bodies)?
                .filter(|(scan, _)| scan.len >= MIN_TRIPS && scan.carries > 0)
                .map(|(scan, body)| in_segments(b, scan, &body, args))
                .transpose(),
            _ => Ok(None),
        };
        segmented().map_err(|error| b.fail(error)).ok().flatten().map_or_else(|| b.copy(node, args), Into::into)
    })
}

/// The results of a scan without a history: from whole segments, and from a loop over the trips that are left.
pub(super) fn in_segments(b: &Builder, scan: Scan, body: &Subgraph, args: &[Value]) -> Result<Vec<Value>> {
    let Scan { carries, scanned, len, .. } = scan;
    let (mut state, rows, captures) =
        (args[..carries].to_vec(), &args[carries..][..scanned], &args[carries + scanned..]);
    let trips = len.isqrt();
    let (segments, left) = (len / trips, len % trips);
    let plain = |b: &Builder, len, args: &[Value]| b.control(Control::Scan(Scan { len, ..scan }), [body.clone()], args);
    // The first `replaced` axes of each value give way to others.
    let regrouped = |values: &[Value], replaced: usize, lens: &[usize]| -> Vec<Value> {
        let shape = |value| Shape::from([lens, &b.ty(value).shape[replaced..]].concat());
        values.iter().map(|&value| b.expr(value).reshape(&shape(value)).value).collect()
    };
    let part =
        |start, len| Vec::from_iter(rows.iter().map(|&it| b.expr(it).slice_axis(0, Cut::span(start, len)).value));

    let mut stacks = [Vec::new(), Vec::new()];
    for is_rest in [scan.reverse, !scan.reverse].into_iter().filter(|&is_rest| !is_rest || left > 0) {
        let results = if is_rest {
            plain(b, left, &[&state, &part(len - left, left), captures].concat())?.into_vec()
        } else {
            let operands = [&state, &regrouped(&part(0, len - left), 1, &[segments, trips]), captures].concat();
            let mut types = b.types(&operands);
            types[carries..][..scanned].iter_mut().for_each(|ty| *ty = ty.row());
            let segment = Subgraph::build(&types, |b, args| Ok(plain(b, trips, args)?.into_vec()))?;
            let results = b.control(Control::Scan(Scan { len: segments, ..scan }), [segment], &operands)?;
            [&results[..carries], &regrouped(&results[carries..], 2, &[len - left])].concat()
        };
        (state, stacks[usize::from(is_rest)]) = (results[..carries].to_vec(), results[carries..].to_vec());
    }
    let [whole, rest] = stacks;
    let joined =
        |(it, stack): (usize, Value)| rest.get(it).map_or(stack, |&rest| b.add(Op::Concat(0), &[stack, rest])[0]);
    Ok(state.into_iter().chain(whole.into_iter().enumerate().map(joined)).collect())
}
