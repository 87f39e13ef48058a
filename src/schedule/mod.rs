//! Scheduling: from a graph of primitives to kernels.
//!
//! It takes a [`Lowered`] graph, and decides which values share a loop nest, which are stored, and how each nest is cut
//! into tasks and tiles. It gives a [`Program`] whose scratch buffers have no offsets yet. `docs/architecture.md` has a
//! glossary.
//!
//! For example, `y = x/sum(x, 1, keepdims=true)` of a large matrix needs two sweeps, since a row's sum must be complete
//! before anything is divided by it. Each row depends only on itself, so the two form a band, which is one kernel:
//!
//! ```text
//! for each task, in parallel
//!   for each block of the task's rows                   (s holds one block, and is local to the thread)
//!     for i in the block: s[i] = sum of x[i, j] over j
//!     for i in the block: for j: y[i, j] = x[i, j]/s[i]
//! ```

mod bands;
mod blocking;
mod blocks;
mod body;
mod borders;
mod buffers;
mod control;
mod cumulative;
mod frame;
mod fusion;
mod grain;
mod items;
mod jam;
mod library;
mod nest;
mod pack;
mod placement;
mod primitive;
mod product;
mod rows;
mod sweep;
mod tiles;
mod view;

use self::bands::Group;
use self::borders::Pads;
use self::buffers::{Buffers, Ports, Tables};
use self::fusion::{Fusion, Work};
use self::items::Item;
use self::primitive::Unfused;
use crate::ir::{Node, NodeId, Scope};
use crate::kernel::{Program, Step};
use crate::lower::Lowered;
use crate::options::Options;
use crate::target::Target;

pub(crate) fn schedule(lowered: &Lowered, options: &Options) -> Program {
    let mut tables = Tables::default();
    let ports = tables.add_ports(&lowered.graph);
    let steps = steps(lowered, &ports, options, &mut tables);
    tables.into_program(&lowered.graph, steps)
}

/// The steps that compute a graph, or the body of a loop or a branch.
fn steps(lowered: &Lowered, ports: &Ports, options: &Options, tables: &mut Tables) -> Vec<Step> {
    let (graph, target) = (&lowered.graph, options.target);
    // Choose the values that share a loop nest.
    let fusion = Fusion::new(lowered, target);
    // Write the straight-line code of each nest.
    let mut buffers = Buffers::new(graph, &fusion, ports, tables);
    let items = write_items(lowered, &fusion, options, &mut buffers);
    // Join the nests that can run together, block by block.
    let buffer = |id: &NodeId| buffers.get(lowered.totals.destination(*id));
    let delays = lowered.delays.iter().filter_map(|(product, awaited)| buffer(product).zip(buffer(awaited))).collect();
    let groups = bands::group(&items, &delays, &buffers, target);
    // Cut each group into tasks and tiles, and put the loops around its code.
    let pads = borders::pads(graph, &buffers);
    let steps = write_steps(groups, items, &pads, &mut buffers, target);
    borders::with_borders(steps, pads, &buffers)
}

fn write_items(lowered: &Lowered, fusion: &Fusion, options: &Options, buffers: &mut Buffers) -> Vec<Item> {
    let (graph, mut items) = (&lowered.graph, Vec::new());
    // Readers are written before the values that they read, so a sweep knows which of its values it must store.
    for work in fusion.work.iter().rev() {
        match *work {
            Work::Fused(ref cluster) => {
                let (mut sweep, scopes) = body::sweep(graph, fusion, cluster, options, buffers);
                sweep.sort_axes();
                let copies = pack::pack(&mut sweep, buffers, options.target);
                items.push(Item::Sweep(sweep, scopes));
                items.extend(copies.into_iter().map(|copy| Item::Sweep(copy, Vec::new())));
            }
            Work::Unfused(id, op) => {
                let steps = match op {
                    Unfused::Cumulative(combine, axis) => {
                        cumulative::steps(combine, axis, graph, id, buffers, options.target)
                    }
                    Unfused::Product(over) => {
                        items.push(Item::Sweep(product::sweep(graph, fusion, id, over, buffers), scope_of(&graph[id])));
                        continue;
                    }
                    Unfused::Library => vec![library::step(graph, id, buffers, options.target)],
                    Unfused::Control(control) => control::steps(control, lowered, id, options, buffers),
                };
                items.push(Item::Steps(steps, graph.results(id).into_iter().map(|it| buffers.of(it)).collect()));
            }
        }
    }
    items.reverse();
    items
}

/// The scopes for the listing of a kernel that computes only this node.
fn scope_of(node: &Node) -> Vec<Scope> {
    Some(node.meta.scope.clone()).filter(|scope| !scope.path().is_empty()).into_iter().collect()
}

fn write_steps(
    groups: Vec<Group>,
    mut items: Vec<Item>,
    pads: &Pads,
    buffers: &mut Buffers,
    target: &Target,
) -> Vec<Step> {
    buffers.users = items::count_users(&items, buffers.ports.inputs.iter().chain(&buffers.ports.outputs).copied());
    let write = |group| match group {
        Group::Band(band) => blocks::steps(&band, &items, pads, buffers, target),
        Group::Alone(item) => match &mut items[item] {
            Item::Steps(steps, _) => std::mem::take(steps),
            Item::Sweep(sweep, scopes) => {
                let mut frame = frame::Frame::new(1, 1);
                let stmts = nest::nest(std::mem::take(sweep), &mut frame, buffers, target);
                frame.steps(stmts, &*scopes)
            }
        },
    };
    groups.into_iter().flat_map(write).collect()
}
