//! The derivatives of loops. A derivative's body repeats the forward work that it needs, so reverse mode keeps only what is
//! carried.

use super::control::{Duals, are_given, derived_graph, or_zeros, paired, pull_through, summed};
use super::push_forward;
use crate::data::{DType, Type};
use crate::error::Result;
use crate::ir::{Builder, Control, Scan, Subgraph, Value, flagged, unflagged};

/// The same loop, with a tangent after each carried value, scanned operand, capture and stacked result that has one.
pub(super) fn push_loop(
    b: &Builder,
    control: Control,
    bodies: &[Subgraph],
    args: &[Value],
    tangents: &[Option<Value>],
) -> Result<Duals> {
    let (Control::Scan(Scan { carries, .. }) | Control::While { carries, .. }) = control else {
        unreachable!("it is a loop")
    };
    let (body, mut active) = (&bodies[bodies.len() - 1], are_given(tangents));
    let mut moving = body.spread(&mut active, carries, DType::is_float);
    moving[..carries].copy_from_slice(&active[..carries]);

    let operands = interleaved(args, &or_zeros(b, tangents, &b.types(args)), &active);
    let types = interleaved(&body.parameters(), &body.parameters(), &active);
    let mut derived = Vec::new();
    for test in &bodies[..bodies.len() - 1] {
        derived.push(derived_graph(&types, |b, inputs| {
            Ok(b.inline(&test.graph, &separated(inputs, &active).0).into_vec())
        })?);
    }
    derived.push(derived_graph(&types, |b, inputs| {
        let (args, tangents) = separated(inputs, &active);
        let results = b.inline(&body.graph, &args);
        let tangents = push_forward(b, &paired(&args, &tangents), &results);
        Ok(interleaved(&results, &or_zeros(b, &tangents, &body.results()), &moving))
    })?);
    let grown = |range: std::ops::Range<usize>| range.len() + active[range].iter().filter(|is| **is).count();
    let control = match control {
        Control::Scan(scan) => {
            Control::Scan(Scan { carries: grown(0..carries), scanned: grown(carries..carries + scan.scanned), ..scan })
        }
        Control::While { bound, .. } => Control::While { carries: grown(0..carries), bound },
        other => other,
    };
    Ok(separated(&b.control(control, derived, &operands)?, &moving).1)
}

fn interleaved<T: Clone>(values: &[T], tangents: &[T], active: &[bool]) -> Vec<T> {
    let pairs = values.iter().zip(tangents).zip(active);
    pairs
        .flat_map(|((value, tangent), &is_active)| [value].into_iter().chain(is_active.then_some(tangent)))
        .cloned()
        .collect()
}

fn separated(both: &[Value], active: &[bool]) -> (Vec<Value>, Duals) {
    let mut both = both.iter().copied();
    active.iter().filter_map(|&is_active| Some((both.next()?, if is_active { both.next() } else { None }))).unzip()
}

/// A scan in the other direction, over the history. It carries the cotangents of the carried values and the sums of those
/// of the captures, and stacks those of the scanned operands.
pub(super) fn pull_scan(
    b: &Builder,
    scan: Scan,
    body: &Subgraph,
    args: &[Value],
    active: &[bool],
    cotangents: &[Option<Value>],
) -> Result<Duals> {
    let (Scan { carries, .. }, mut active) = (scan, active.to_vec());
    body.spread(&mut active, carries, DType::is_float);
    active
        .iter_mut()
        .zip(receivers(body, carries, are_given(cotangents)))
        .for_each(|(is_active, receives)| *is_active &= receives);
    let (types, captures) = (b.types(args), carries + scan.scanned);
    let history = b.control(Control::Scan(Scan { history: true, ..scan }), [body.clone()], args)?;
    let history = &history[history.len() - carries..];

    let is_carried: Vec<_> = (0..args.len()).map(|i| active[i] && !(carries..captures).contains(&i)).collect();
    let is_stacked: Vec<_> = (0..args.len()).map(|i| active[i] && !is_carried[i]).collect();
    let initial = flagged(&or_zeros(b, &cotangents[..carries], &types), &is_carried);
    let of_stacks: Vec<_> = cotangents[carries..].iter().copied().flatten().collect();
    let scanned = [&of_stacks, history, &args[carries..captures]].concat();
    let rows: Vec<_> = b.types(&scanned).iter().map(Type::row).collect();

    let step = derived_graph(&[&b.types(&initial), &rows, &types[captures..]].concat(), |b, inputs| {
        let (carried, rest) = inputs.split_at(initial.len());
        let (of_rows, args) = rest.split_at(of_stacks.len());
        let mut carried = unflagged(carried, &is_carried);
        let of_results: Vec<_> =
            carried[..carries].iter().copied().chain(unflagged(of_rows, &are_given(&cotangents[carries..]))).collect();
        carried[..carries].fill(None);
        let pulled = summed(b, carried, pull_through(b, &body.graph, args, &active, &of_results));
        let pulled = or_zeros(b, &pulled, &body.parameters());
        Ok([flagged(&pulled, &is_carried), flagged(&pulled, &is_stacked)].concat())
    })?;
    let backward = Scan { carries: initial.len(), scanned: scanned.len(), reverse: !scan.reverse, ..scan };
    let results = b.control(Control::Scan(backward), [step], &[&initial, &scanned, &args[captures..]].concat())?;
    let (carried, stacked) = results.split_at(initial.len());
    Ok(summed(b, unflagged(carried, &is_carried), unflagged(stacked, &is_stacked)))
}

/// Which carried values reach one of the results that are `wanted`. A zero for any other could meet an infinite slope.
fn receivers(body: &Subgraph, carries: usize, mut wanted: Vec<bool>) -> Vec<bool> {
    let reach =
        |carry: usize| (carry, body.spread(&mut Vec::from_iter((0..=carry).map(|it| it == carry)), 0, DType::is_float));
    let others: Vec<_> = (0..carries).filter(|&carry| !wanted[carry]).map(reach).collect();
    while let Some((carry, _)) =
        others.iter().find(|(it, reached)| !wanted[*it] && flagged(&wanted, reached).contains(&true))
    {
        wanted[*carry] = true;
    }
    wanted.truncate(carries);
    wanted
}

/// A loop as a scan without a history, if its trips are bounded. The scan of a `while_loop` idles once that has ended.
pub(super) fn as_scan(control: Control, bodies: &[Subgraph]) -> Result<Option<(Scan, Subgraph)>> {
    let (carries, bound) = match control {
        Control::Scan(scan) => return scan.without_history(&bodies[0]).map(Some),
        Control::While { carries, bound: Some(bound) } => (carries, bound),
        _ => return Ok(None),
    };
    let types = bodies[1].parameters();
    let idle = derived_graph(&types, |_, args| Ok(args[..carries].to_vec()))?;
    let step = derived_graph(&types, |b, args| {
        let operands = [&b.inline(&bodies[0].graph, args), args].concat();
        Ok(b.control(Control::Cond, [bodies[1].clone(), idle], &operands)?.into_vec())
    })?;
    Ok(Some((Scan { carries, scanned: 0, len: bound.saturating_add(1), reverse: false, history: false }, step)))
}
