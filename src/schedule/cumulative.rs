//! Cumulative sums and products, which fuse with nothing.
//!
//! It takes such a node, whose operand is in a buffer, and gives its steps. The kernel walks along the axis with a running
//! total for each position of the later axes, a tile of those at a time. Tasks share out the earlier axes, or else the
//! tiles. A sum with neither is cut into *runs* along its own axis, and an earlier kernel adds up each run.

use smallvec::smallvec;

use super::buffers::Buffers;
use super::sweep::nested;
use crate::ir::{Binary, Graph, NodeId};
use crate::kernel::{Address, Affine, Extent, Inst, Kernel, Loop, Operation, Reg, Step, Stmt, Var, counting};
use crate::target::Target;

const ROWS: usize = 0;
const STEPS: usize = 1;
const TILES: usize = 2;

pub(super) fn steps(
    combine: Binary,
    axis: usize,
    graph: &Graph,
    id: NodeId,
    buffers: &mut Buffers,
    target: &Target,
) -> Vec<Step> {
    let node = &graph[id];
    let (shape, dtype, wide) = (&node.ty().shape, node.ty().dtype, node.ty().dtype.for_sums());
    let (len, width) = (shape[axis], shape.strides()[axis]);
    let (tile_len, vars) = (width.min(target.cumulative_tile), [Var::axis(ROWS), Var::axis(STEPS), Var::TILE]);
    let (lens, lane) = ([shape.size() / (len * width), len, width], Var::axis(2));

    let wanted = (shape.size().saturating_mul(target.routine_cost) / target.task_work).clamp(1, target.max_tasks);
    let (shared, unit) = match lens[ROWS] {
        1 if width > tile_len => (TILES, tile_len),
        1 if combine == Binary::Add => (STEPS, 1),
        _ => (ROWS, 1),
    };
    let share = lens[shared].div_ceil(wanted).next_multiple_of(unit);
    let (tasks, start) = (lens[shared].div_ceil(share), Affine::from(Var::TASK) * share as i64);
    let mut loops =
        [0, 1, 2].map(|it| Loop { step: if it == TILES { tile_len } else { 1 }, ..counting(vars[it], lens[it]) });
    let mut index = vars.map(Affine::from);
    if tasks > 1 {
        (loops[shared].extent, index[shared]) =
            (loops[shared].extent.piece(&start, share), start + vars[shared].into());
    }
    let lanes = Loop { var: lane, extent: Extent::fixed(width).piece(&index[TILES], tile_len), step: 1 };
    let along_lanes = |insts: Vec<Inst>| Stmt::Lanes(Some(lanes.clone()), insts);
    let [rows, steps, tiles] = loops;

    let element = Affine::dot(&index, &[len * width, width, 1]) + lane.into();
    let sum = Address::new(buffers.add_local(wide, tile_len), lane.into());
    let zeroed =
        |cell: &Address| along_lanes(vec![Inst::Literal(combine.identity(wide)), Inst::Store(cell.clone(), Reg(0))]);
    let term = [
        Inst::Load(dtype, Address::new(buffers.of(node.args[0]), element.clone())),
        Inst::Apply(wide, Operation::Cast, smallvec![Reg(0)]),
    ];
    let advance = [
        Inst::Load(wide, sum.clone()),
        Inst::Apply(wide, Operation::Binary(combine), smallvec![Reg(2), Reg(1)]),
        Inst::Apply(dtype, Operation::Cast, smallvec![Reg(3)]),
        Inst::Store(sum.clone(), Reg(3)),
        Inst::Store(Address::new(buffers.of(id.value()), element), Reg(4)),
    ];
    let kernel = |tasks, body| Step::Kernel(Kernel { tasks, body, finish: Vec::new(), scopes: super::scope_of(node) });
    let over_tiles = |body| nested([rows.clone(), tiles.clone()], body);

    let (mut all, mut walk) = (Vec::new(), vec![zeroed(&sum)]);
    if shared == STEPS && tasks > 1 {
        // The total of a run is in the row after its own, so that no task has an empty loop over those before it.
        let (pitch, run) = (width.next_multiple_of(target.cache_line / wide.size()), Var::CHUNK);
        let totals = buffers.add_shared(wide, [tasks + 1, pitch]);
        let total = |row: Affine| Address::new(totals, row * pitch as i64 + lane.into());
        let after_own = Affine::from(Var::TASK) + Affine::constant(1);
        let add = [&term[..], &[Inst::Accumulate(combine, total(after_own.clone()), Reg(1))]].concat();
        let add = match width {
            1 => Stmt::Loop(lanes.clone(), vec![Stmt::Lanes(Some(steps.clone()), add)]),
            _ => Stmt::Loop(steps.clone(), vec![along_lanes(add)]),
        };
        all.push(kernel(1, vec![zeroed(&total(Affine::default()))]));
        all.push(kernel(tasks, over_tiles(vec![zeroed(&total(after_own.clone())), add])));
        let earlier = Loop { var: run, extent: Extent { max: tasks, limits: vec![after_own], granule: 1 }, step: 1 };
        let carry = vec![Inst::Load(wide, total(run.into())), Inst::Accumulate(combine, sum, Reg(0))];
        walk.push(Stmt::Loop(earlier, vec![along_lanes(carry)]));
    }
    walk.push(Stmt::Loop(steps, vec![along_lanes([&term[..], &advance].concat())]));
    all.push(kernel(tasks, over_tiles(walk)));
    all
}
