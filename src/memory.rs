//! Memory planning: an offset for each scratch buffer.
//!
//! It takes a scheduled program, whose offsets are all zero, and gives the same program with its offsets and its need
//! for scratch memory filled in. Each buffer is allocated for its live range: from the first step that uses it to the
//! last. Three buffers of 4,096 bytes may thus take the room of two:
//!
//! ```text
//! step 0   a = f(x)   a at 0
//! step 1   b = g(a)   b at 4160; a is dead after this step
//! step 2   c = h(b)   c at 0
//! ```
//!
//! Buffers that all threads share lie in one arena for the whole call. Those that are local to a thread lie in another,
//! which starts empty in each kernel.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::error::{Result, error};
use crate::kernel::{Buffer, BufferId, Kernel, Place, Program, Step, Stmt, leaf_steps};
use crate::target::Target;

pub(crate) fn plan(mut program: Program, target: &Target) -> Result<Program> {
    let mut shared = Arena::new(&mut program.buffers, target);
    shared.place_shared(&program.steps)?;
    program.scratch_bytes = shared.end;
    for step in leaf_steps(&program.steps) {
        if let Step::Kernel(Kernel { body, .. }) = step {
            let mut local = Arena::new(&mut program.buffers, target);
            local.place_locals(body)?;
            program.local_bytes = program.local_bytes.max(local.end.next_multiple_of(target.cache_line));
        }
    }
    Ok(program)
}

/// A range of an arena. Ranges sort by size, so that the best fit is the first that is large enough.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Range {
    bytes: usize,
    offset: usize,
}

impl Range {
    fn end(self) -> usize {
        self.offset + self.bytes
    }
}

struct Arena<'p> {
    buffers: &'p mut [Buffer],
    target: &'p Target,
    live: FxHashMap<BufferId, Range>,
    /// By their offsets. No two touch.
    gaps: BTreeMap<usize, Range>,
    gaps_by_size: BTreeSet<Range>,
    end: usize,
}

impl<'p> Arena<'p> {
    fn new(buffers: &'p mut [Buffer], target: &'p Target) -> Self {
        Self {
            buffers,
            target,
            live: FxHashMap::default(),
            gaps: BTreeMap::new(),
            gaps_by_size: BTreeSet::new(),
            end: 0,
        }
    }

    /// A loop or a branch counts as one step, so every buffer in it is live throughout it.
    fn place_shared(&mut self, steps: &[Step]) -> Result<()> {
        let is_shared = |buffer: BufferId| matches!(self.buffers[buffer.0 as usize].place, Place::Scratch(_));
        let mut uses = vec![Vec::new(); steps.len()];
        for (step, used) in steps.iter().zip(&mut uses) {
            step.for_each_buffer(&mut |buffer| used.extend(is_shared(buffer).then_some(buffer)));
        }
        self.place_by_live_range(&uses, |_, _| Ok(()))
    }

    /// Places each local buffer among the statements of the innermost loop that holds all of its uses.
    fn place_locals(&mut self, stmts: &[Stmt]) -> Result<()> {
        let is_unplaced = |buffer: BufferId| {
            matches!(self.buffers[buffer.0 as usize].place, Place::Local(_)) && !self.live.contains_key(&buffer)
        };
        let (mut uses, mut users) = (vec![Vec::new(); stmts.len()], FxHashMap::<BufferId, usize>::default());
        for (stmt, used) in stmts.iter().zip(&mut uses) {
            stmt.for_each_buffer(&mut |buffer| used.extend(is_unplaced(buffer).then_some(buffer)));
            used.sort_unstable();
            used.dedup();
            used.iter().for_each(|&buffer| *users.entry(buffer).or_default() += 1);
        }
        // A buffer that only one loop or branch uses is placed inside it.
        for (_, used) in stmts.iter().zip(&mut uses).filter(|(stmt, _)| matches!(stmt, Stmt::Loop(..) | Stmt::Flow(_)))
        {
            used.retain(|buffer| users[buffer] > 1);
        }
        self.place_by_live_range(&uses, |arena, position| match &stmts[position] {
            Stmt::Loop(_, body) => arena.place_locals(body),
            Stmt::Flow(flow) => [&flow.test].into_iter().chain(&flow.bodies).try_for_each(|it| arena.place_locals(it)),
            _ => Ok(()),
        })
    }

    /// `uses` lists the buffers that each of a sequence of steps uses. A buffer is allocated before its first use and
    /// freed after its last. `place_inner` is called with each step's position while that step's buffers are live.
    fn place_by_live_range(
        &mut self,
        uses: &[Vec<BufferId>],
        mut place_inner: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let last_use: FxHashMap<_, _> =
            uses.iter().enumerate().flat_map(|(position, used)| used.iter().map(move |&it| (it, position))).collect();
        for (position, used) in uses.iter().enumerate() {
            used.iter().try_for_each(|&buffer| self.place(buffer))?;
            place_inner(self, position)?;
            for buffer in used.iter().filter(|buffer| last_use[buffer] == position) {
                self.live.remove(buffer).into_iter().for_each(|range| self.release(range));
            }
        }
        Ok(())
    }

    fn place(&mut self, buffer: BufferId) -> Result<()> {
        if !self.live.contains_key(&buffer) {
            let bytes = self.buffers[buffer.0 as usize].ty.bytes();
            let range = self.allocate(bytes).ok_or_else(|| error!(Limit, "the scratch memory would be too large"))?;
            if let Place::Scratch(offset) | Place::Local(offset) = &mut self.buffers[buffer.0 as usize].place {
                *offset = range.offset;
            }
            self.live.insert(buffer, range);
        }
        Ok(())
    }

    /// The start of the smallest gap that holds `bytes`, or else a range at the end.
    fn allocate(&mut self, bytes: usize) -> Option<Range> {
        let Target { cache_line, cache_alias_bytes, .. } = *self.target;
        let alignment = if bytes < cache_line { size_of::<f64>() } else { cache_line };
        let bytes = bytes.max(1).next_multiple_of(alignment);
        let bytes = bytes + if bytes.is_multiple_of(cache_alias_bytes) { cache_line } else { 0 };
        let holds = |gap: &&Range| gap.offset.next_multiple_of(alignment) + bytes <= gap.end();
        let last = self.gaps.last_key_value().map(|(_, &gap)| gap).filter(|gap| gap.end() == self.end);
        let fitting = self.gaps_by_size.range(Range { bytes, offset: 0 }..).find(holds).copied();
        let gap = fitting.or(last).unwrap_or(Range { bytes: 0, offset: self.end });
        self.close(gap);
        let taken = Range { bytes, offset: gap.offset.next_multiple_of(alignment) };
        self.end = taken.offset.checked_add(bytes).filter(|&end| isize::try_from(end).is_ok())?.max(self.end);
        self.release(Range { bytes: taken.offset - gap.offset, ..gap });
        self.release(Range { bytes: gap.end().saturating_sub(taken.end()), offset: taken.end() });
        Some(taken)
    }

    /// Makes a range a gap, together with any on either side of it.
    fn release(&mut self, mut range: Range) {
        if range.bytes == 0 {
            return;
        }
        let before =
            self.gaps.range(..range.offset).next_back().map(|(_, &gap)| gap).filter(|gap| gap.end() == range.offset);
        for gap in before.into_iter().chain(self.gaps.get(&range.end()).copied()) {
            self.close(gap);
            range = Range { bytes: range.bytes + gap.bytes, offset: range.offset.min(gap.offset) };
        }
        self.gaps.insert(range.offset, range);
        self.gaps_by_size.insert(range);
    }

    fn close(&mut self, gap: Range) {
        self.gaps.remove(&gap.offset);
        self.gaps_by_size.remove(&gap);
    }
}
