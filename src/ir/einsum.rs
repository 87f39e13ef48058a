//! Einstein's notation, as transposes, sums and matrix products.

use std::collections::BTreeMap;

use super::{Expr, Over};
use crate::data::Shape;
use crate::error::{Result, bail, count, ensure, error};

pub(crate) fn einsum<'b>(subscripts: &str, operands: &[Expr<'b>]) -> Result<Expr<'b>> {
    let (terms, wanted) = parse(subscripts, operands).map_err(|error| error.about(format_args!("{subscripts:?}")))?;
    let needed = |others: &[Term<'_>], label: &Label| {
        wanted.contains(label) || others.iter().any(|it| it.labels.contains(label))
    };
    let mut product = terms[0].clone().reduced(|label| needed(&terms[1..], label))?;
    for (position, term) in terms.iter().enumerate().skip(1) {
        let is_kept = |label: &Label| needed(&terms[position + 1..], label);
        let term = term.clone().reduced(|label| is_kept(label) || product.labels.contains(label))?;
        product = product.times(&term, is_kept);
        product.value.builder.take_failure()?;
    }
    Ok(product.arranged(&wanted))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of the axes that `...` stands for, counted from the last.
    Dots(std::cmp::Reverse<usize>),
    Letter(char),
}

#[derive(Clone)]
struct Term<'b> {
    value: Expr<'b>,
    labels: Vec<Label>,
}

fn parse<'b>(subscripts: &str, operands: &[Expr<'b>]) -> Result<(Vec<Term<'b>>, Vec<Label>)> {
    let text: String = subscripts.split_whitespace().collect();
    let (inputs, output) = text.split_once("->").map_or((&text[..], None), |(inputs, output)| (inputs, Some(output)));
    let given = inputs.split(',').count();
    ensure!(given == operands.len(), Argument, "this is for {}, not {}", count(given, "operand"), operands.len());
    let (mut terms, mut lens) = (Vec::new(), BTreeMap::<Label, (usize, usize)>::new());
    for (text, &value) in inputs.split(',').zip(operands) {
        let labels = labels(text, value.rank().saturating_sub(text.replace("...", "").chars().count()))?;
        ensure!(labels.len() == value.rank(), Shape, "`{text}` does not fit the shape {}", value.shape());
        for (&label, &len) in labels.iter().zip(value.shape().iter()) {
            let (known, uses) = lens.entry(label).or_insert((len, 0));
            let name = if let Label::Letter(letter) = label { letter.to_string() } else { "...".to_owned() };
            if matches!(label, Label::Dots(_)) && *known == 1 {
                *known = len;
            }
            ensure!(
                *known == len || matches!(label, Label::Dots(_)) && len == 1,
                Shape,
                "`{name}` has the lengths {known} and {len}"
            );
            *uses += 1;
        }
        terms.push(Term { value, labels });
    }
    let is_dots = |label: &Label| matches!(label, Label::Dots(_));
    let wanted = match output {
        Some(text) => labels(text, lens.keys().filter(|label| is_dots(label)).count())?,
        None => {
            lens.iter().filter(|(label, (_, uses))| is_dots(label) || *uses == 1).map(|(label, _)| *label).collect()
        }
    };
    if wanted
        .iter()
        .enumerate()
        .any(|(position, label)| !lens.contains_key(label) || wanted[..position].contains(label))
    {
        bail!(Argument, "each letter of the result must be an operand's, and occur once");
    }
    let has_dots = lens.keys().all(|label| !is_dots(label) || wanted.contains(label));
    ensure!(has_dots, Argument, "the result needs a `...` too");
    for Term { value, labels } in &mut terms {
        *value = value.broadcast_to(&labels.iter().map(|label| lens[label].0).collect());
    }
    Ok((terms, wanted))
}

fn labels(text: &str, dots: usize) -> Result<Vec<Label>> {
    let (before, dots, after) = text.split_once("...").map_or((text, 0, ""), |(before, after)| (before, dots, after));
    let letter = |c: char| {
        c.is_alphabetic().then_some(Label::Letter(c)).ok_or_else(|| error!(Argument, "`{c}` is not a letter"))
    };
    let dots = (0..dots).rev().map(|position| Ok(Label::Dots(std::cmp::Reverse(position))));
    before.chars().map(letter).chain(dots).chain(after.chars().map(letter)).collect()
}

impl<'b> Term<'b> {
    /// With the diagonal of each repeated label, and summed over the labels that are not kept.
    fn reduced(mut self, is_kept: impl Fn(&Label) -> bool) -> Result<Self> {
        let repeated = |labels: &[Label]| {
            (0..labels.len()).find_map(|b| Some([labels[..b].iter().position(|it| *it == labels[b])?, b]))
        };
        while let Some(pair) = repeated(&self.labels) {
            let order: Vec<_> = (0..self.labels.len()).filter(|axis| !pair.contains(axis)).chain(pair).collect();
            let labels = order[..order.len() - 1].iter().map(|&axis| self.labels[axis]).collect();
            self = Self { value: self.value.transpose(order.into()).diagonal()?, labels };
        }
        let over =
            Over { axes: (0..self.labels.len()).filter(|&axis| !is_kept(&self.labels[axis])).collect(), keep: false };
        self.labels.retain(is_kept);
        Ok(Self { value: if over.axes.is_empty() { self.value } else { self.value.sum(&over) }, ..self })
    }

    fn times(&self, other: &Self, is_kept: impl Fn(&Label) -> bool) -> Self {
        let (shared, rows): (Vec<_>, Vec<_>) = self.labels.iter().partition(|label| other.labels.contains(label));
        let (batch, inner): (Vec<_>, Vec<_>) = shared.into_iter().partition(is_kept);
        let columns: Vec<_> = other.labels.iter().copied().filter(|label| !self.labels.contains(label)).collect();
        let len =
            |label: &Label| [self, other].iter().find_map(|it| Some(it.value.shape()[it.axis(label)?])).unwrap_or(1);
        let matrices = |term: &Self, [first, second]: [&[Label]; 2]| {
            let sides = [first, second].map(|labels| labels.iter().map(len).product());
            term.arranged(&[&batch, first, second].concat()).reshape(&batch.iter().map(len).chain(sides).collect())
        };
        let labels = [&batch[..], &rows, &columns].concat();
        let product = matrices(self, [&rows, &inner]).matmul(matrices(other, [&inner, &columns]));
        Self { value: product.reshape(&labels.iter().map(len).collect::<Shape>()), labels }
    }

    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    fn arranged(&self, labels: &[Label]) -> Expr<'b> {
        self.value.transpose(labels.iter().filter_map(|label| self.axis(label)).collect())
    }
}
