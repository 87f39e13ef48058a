//! Dependence through loops and branches.

use std::sync::Arc;

use super::sets::ZERO;
use super::{Analysis, Known};
use crate::data::{Array, Type};
use crate::error::Result;
use crate::interp;
use crate::ir::{Control, Cut, Graph, Op, Scan, Subgraph};
use crate::sparse::grid::Grid;

impl Analysis {
    pub(super) fn control(
        &mut self,
        control: Control,
        bodies: &[Subgraph],
        operands: &[Known],
        results: &[Type],
    ) -> Result<Vec<Known>> {
        match control {
            Control::Checkpoint | Control::Custom { .. } | Control::Root => self.run(&bodies[0].graph, operands),
            Control::Cond if operands[0].constant.is_some() => {
                self.run(&bodies[usize::from(operands[0].sets.only() == Some(ZERO))].graph, &operands[1..])
            }
            Control::Cond => {
                let [first, second] = [0, 1].map(|branch| self.run(&bodies[branch].graph, &operands[1..]));
                Ok(first?.iter().zip(&second?).map(|(a, b)| self.either(a, b)).collect())
            }
            Control::While { carries, .. } => self.while_loop(&bodies[1].graph, carries, operands.to_vec()),
            Control::Scan(scan) => {
                let (scan, body) = scan.without_history(&bodies[0])?;
                self.scan(scan, &body.graph, operands, results)
            }
        }
    }

    fn either(&mut self, a: &Known, b: &Known) -> Known {
        let sets = self.union(&a.sets, &b.sets, &a.sets.shape);
        Known { sets, constant: a.constant.clone().filter(|_| a.constant == b.constant) }
    }

    /// The number of trips is not known, so the sets grow until another changes nothing.
    fn while_loop(&mut self, body: &Graph, carries: usize, mut state: Vec<Known>) -> Result<Vec<Known>> {
        loop {
            let mut next = self.run(body, &state)?;
            for (next, last) in next.iter_mut().zip(&state) {
                *next = self.either(next, last);
                let listed = next.sets.to_vec().into_iter().map(|set| self.sets.listed(set)).collect();
                next.sets = Grid::new(&next.sets.shape, listed);
            }
            if next == state[..carries] {
                return Ok(next);
            }
            state.splice(..carries, next);
        }
    }

    /// Goes step by step. A step whose inputs are those of the last is not run again. So that this happens, the values of
    /// floats are forgotten: only integers can be indices.
    fn scan(&mut self, scan: Scan, body: &Graph, operands: &[Known], results: &[Type]) -> Result<Vec<Known>> {
        let (Scan { carries, scanned, len, .. }, uses) = (scan, body.use_counts());
        let is_read: Vec<_> = body.inputs().map(|(id, _)| uses[id.index()] > 0).collect();
        let mut inputs = operands.to_vec();
        let (mut last, mut outputs, mut steps) = (None, Vec::new(), Vec::with_capacity(len));
        for step in (0..len).map(|step| if scan.reverse { len - 1 - step } else { step }) {
            for position in (carries..carries + scanned).filter(|&it| is_read[it]) {
                inputs[position] = row(&operands[position], step)?;
            }
            let own = &inputs[..carries + scanned];
            let is_same =
                |last: &Vec<Known>| last.iter().zip(own).zip(&is_read).all(|((a, b), is_read)| !is_read || a == b);
            if !last.as_ref().is_some_and(is_same) {
                (last, outputs) = (Some(own.to_vec()), self.run(body, &inputs)?);
            }
            inputs.iter_mut().zip(&outputs[..carries]).for_each(|(input, output)| *input = without_floats(output));
            if outputs.len() > carries {
                steps.push(outputs[carries..].iter().map(|it| it.sets.clone()).collect::<Vec<_>>());
            }
        }
        if scan.reverse {
            steps.reverse();
        }
        inputs.truncate(carries);
        for (position, ty) in results[carries..].iter().enumerate() {
            let rows: Vec<_> = steps.iter().map(|step| &step[position]).collect();
            inputs.push(Known::varying(self.side_by_side(&Op::Stack(0), &rows, &ty.shape)));
        }
        Ok(inputs)
    }
}

fn without_floats(known: &Known) -> Known {
    Known { sets: known.sets.clone(), constant: known.constant.clone().filter(|it| !it.dtype().is_float()) }
}

fn row(all: &Known, step: usize) -> Result<Known> {
    let Known { sets, constant } = without_floats(all);
    let row = |array: Arc<Array>| {
        if array.dims().rank() < sets.shape.rank() {
            return Ok(array);
        }
        let cut = Cut::At(step % array.dims()[0]);
        interp::eval(&Op::slice_axis(array.dims(), 0, cut), &[&array]).map(|mut rows| Arc::new(rows.remove(0)))
    };
    Ok(Known { constant: constant.map(row).transpose()?, sets: sets.slice_axis(0, Cut::At(step)) })
}
