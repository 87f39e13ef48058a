//! Fusion through reductions.
//!
//! A *band* is a run of sweeps that share their rows, and in which each reads of the others' results only its own row. So
//! all of them can run on one block of rows while that is in the cache, and what only they read is never stored whole.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::Blocking;
use super::buffers::Buffers;
use super::items::{Item, Member};
use super::rows::Rows;
use super::sweep::Sweep;
use crate::kernel::{BufferId, Inst};
use crate::target::threshold;

/// A sweep of fewer elements starts no band: all that it touches stays in the cache anyway.
const MIN_SEED: usize = threshold(4096, 24);
/// The most instructions in a band. Cranelift's time grows faster than a function does.
const MAX_INSTRUCTIONS: usize = 1500;
/// How many sweeps that could run are looked at, so that a wide graph takes linear time.
const MAX_CANDIDATES: usize = 64;

pub(super) enum Group {
    Alone(usize),
    Band(Vec<Member>),
}

/// The size of an item that can start a band, or else 0. Items are taken in this order, so that small sweeps and unfused steps
/// run before any band that may be waiting for them. A scatter starts no band, since it cannot run in parallel.
fn seed_size(item: &Item) -> usize {
    let scatters = |inst: &Inst| matches!(inst, Inst::Accumulate(_, address, _) if address.indirect.is_some());
    match item {
        Item::Sweep(sweep, _) if sweep.size() >= MIN_SEED && !sweep.insts.iter().any(scatters) => sweep.size(),
        _ => 0,
    }
}

/// Puts `items`, which are in an order in which they can run, into groups, and those in such an order.
pub(super) fn group(items: &[Item], buffers: &Buffers) -> Vec<Group> {
    let (mut waiting, mut readers) = (Vec::new(), vec![Vec::new(); items.len()]);
    let mut writers = FxHashMap::<BufferId, Vec<usize>>::default();
    for (position, item) in items.iter().enumerate() {
        let mut sources = BTreeSet::new();
        item.for_each_access(|buffer, reads, writes| {
            let writers = writers.entry(buffer).or_default();
            sources.extend(writers.iter().take(if reads { usize::MAX } else { 0 }).filter(|&&it| it != position));
            writers.extend((writes && writers.last() != Some(&position)).then_some(position));
        });
        waiting.push(sources.len());
        sources.into_iter().for_each(|source: usize| readers[source].push(position));
    }
    let ready = (0..items.len()).filter(|&it| waiting[it] == 0).map(|it| (seed_size(&items[it]), it)).collect();
    let mut grouper = Grouper { items, buffers, readers, waiting, ready };
    std::iter::from_fn(|| grouper.next()).collect()
}

struct Grouper<'a, 'g> {
    items: &'a [Item],
    buffers: &'a Buffers<'g>,
    readers: Vec<Vec<usize>>,
    /// For each item, how many of those that it reads have not run.
    waiting: Vec<usize>,
    /// The items that can run, by the size of their seed.
    ready: BTreeSet<(usize, usize)>,
}

impl Grouper<'_, '_> {
    fn next(&mut self) -> Option<Group> {
        let &(size, seed) = self.ready.first()?;
        if size == 0 {
            self.run(seed);
            return Some(Group::Alone(seed));
        }
        let bands = Rows::of(self.items[seed].sweep()).into_iter().map(|rows| self.grow((seed, rows)));
        let merit = |band: &[Member]| Blocking::of(band, self.items, self.buffers).merit;
        let (_, best) = bands.map(|band| (merit(&band), band)).reduce(|a, b| if b.0 > a.0 { b } else { a })?;
        best.iter().for_each(|&(member, _)| self.run(member));
        Some(Group::Band(best))
    }

    fn run(&mut self, item: usize) {
        self.ready.remove(&(seed_size(&self.items[item]), item));
        for &reader in &self.readers[item] {
            self.waiting[reader] -= 1;
            self.ready.extend((self.waiting[reader] == 0).then(|| (seed_size(&self.items[reader]), reader)));
        }
    }

    /// The largest band that starts with `seed`.
    fn grow(&self, seed: Member) -> Vec<Member> {
        let others = self.ready.iter().map(|&(_, item)| item).filter(|&item| item != seed.0);
        let mut candidates: BTreeSet<_> = others.take(MAX_CANDIDATES).collect();
        let (mut band, mut fed) = (Band::new(seed.1.len), FxHashMap::<usize, usize>::default());
        let mut next = Some(seed);
        while let Some((item, rows)) = next {
            candidates.remove(&item);
            band.add((item, rows), self.items[item].sweep());
            for &reader in &self.readers[item] {
                let fed = fed.entry(reader).or_default();
                *fed += 1;
                candidates.extend((*fed == self.waiting[reader]).then_some(reader));
            }
            next = candidates.iter().take(MAX_CANDIDATES).find_map(|&it| Some((it, band.admit(&self.items[it])?)));
        }
        band.members
    }
}

struct Band {
    rows: usize,
    members: Vec<Member>,
    instructions: usize,
    /// For each buffer that is written, the stride of its rows, if all writes keep to their own.
    written: FxHashMap<BufferId, Option<usize>>,
    /// The buffers that the band walks through, each with its stride.
    walked: FxHashSet<(BufferId, i64)>,
}

impl Band {
    fn new(rows: usize) -> Self {
        Self { rows, members: Vec::new(), instructions: 0, written: FxHashMap::default(), walked: FxHashSet::default() }
    }

    fn add(&mut self, (item, rows): Member, sweep: &Sweep) {
        for (inst, address) in sweep.insts.iter().filter_map(|inst| Some((inst, inst.address()?))) {
            self.walked.extend(Some((address.buffer, rows.stride(sweep, address))).filter(|&(_, stride)| stride != 0));
            if !matches!(inst, Inst::Load(..)) {
                let stride = rows.align(sweep, address).map(|aligned| aligned.stride);
                self.written
                    .entry(address.buffer)
                    .and_modify(|it| *it = it.filter(|_| *it == stride))
                    .or_insert(stride);
            }
        }
        self.instructions += sweep.insts.len();
        self.members.push((item, rows));
    }

    /// The rows with which an item can join, if it can and has something in common with the band.
    fn admit(&self, item: &Item) -> Option<Rows> {
        let Item::Sweep(sweep, _) = item else { return None };
        let fits = |rows: &Rows| {
            let is_safe = |inst: &Inst| match inst {
                Inst::Load(_, address) => self.written.get(&address.buffer).is_none_or(|&stride| {
                    stride.is_some() && rows.align(sweep, address).map(|aligned| aligned.stride) == stride
                }),
                Inst::Accumulate(_, address, _) => address.indirect.is_none(),
                _ => true,
            };
            let is_related = sweep.addresses().any(|it| self.walked.contains(&(it.buffer, rows.stride(sweep, it))));
            is_related && sweep.insts.iter().all(is_safe)
        };
        let has_room = self.instructions + sweep.insts.len() <= MAX_INSTRUCTIONS;
        Rows::of(sweep).into_iter().filter(|rows| has_room && rows.len == self.rows).find(fits)
    }
}
