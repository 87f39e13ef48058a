//! The text of convolution and pooling, in both directions: `conv(x, w, strides=[2, 2], padding=[[0, 1], [0, 1]])`.

use super::calls::Bound;
use super::lower::Lowering;
use super::syntax::{Name, Node, Syntax};
use crate::data::DType;
use crate::error::{Result, list};
use crate::ir::{Convolution, Margins, Op, Reduction, Side, Sliding, Values, Windows};

/// A list with a number for each axis, unless all are the default.
fn numbers(key: &str, axes: &[Sliding], of: fn(&Sliding) -> usize, default: fn(&Sliding) -> usize) -> Option<String> {
    axes.iter().any(|it| of(it) != default(it)).then(|| format!("{key}=[{}]", list(axes.iter().map(of))))
}

fn padding(axes: &[Sliding]) -> Option<String> {
    let widths = list(axes.iter().map(|it| format!("[{}, {}]", it.before, it.after)));
    axes.iter().any(|it| it.before + it.after > 0).then(|| format!("padding=[{widths}]"))
}

pub(super) fn convolution_attributes(Convolution { gives, axes, groups }: &Convolution) -> Vec<Option<String>> {
    let size = list(axes.iter().map(|it| if *gives == Side::Input { it.len } else { it.taps }));
    vec![
        numbers("strides", axes, |it| it.stride, |_| 1),
        padding(axes),
        numbers("dilations", axes, |it| it.dilation, |_| 1),
        (*groups > 1).then(|| format!("groups={groups}")),
        (*gives != Side::Output).then(|| format!("size=[{size}]")),
    ]
}

pub(super) fn pool_attributes(axes: &[Sliding]) -> Vec<Option<String>> {
    vec![
        numbers("size", axes, |it| it.taps, |_| 0),
        numbers("strides", axes, |it| it.stride, |it| it.taps),
        padding(axes),
    ]
}

impl<'t> Lowering<'_, 't> {
    pub(super) fn convolution(&mut self, gives: Side, args: &Bound<'_, 't>, hint: DType) -> Result<(Op, Values)> {
        let operands = self.operands(&[&args[0], &args[1]], hint)?;
        let windows = Windows { dilations: self.integers_or_none(args.get(4))?, ..self.windows(args)? };
        let (groups, size) =
            (args.get(5).map_or(Ok(1), |it| self.len(it))?, args.get(6).map(|it| self.lens(it)).transpose()?);
        let shapes = [0, 1].map(|it| self.shape(operands[it]));
        Ok((Op::Conv(Convolution::new(gives, shapes.each_ref(), size.as_deref(), &windows, groups)?), operands))
    }

    pub(super) fn pool(&mut self, reduction: Reduction, args: &Bound<'_, 't>, hint: DType) -> Result<(Op, Values)> {
        let operands = self.operands(&[&args[0]], hint)?;
        Ok((self.windows(args)?.pool(reduction, &self.shape(operands[0]), &self.integers(&args[1])?)?, operands))
    }

    /// The strides and the padding, which are the third and fourth arguments.
    fn windows(&self, args: &Bound<'_, 't>) -> Result<Windows> {
        let margins = match args.get(3).map(|node| (node, &node.kind)) {
            None => Margins::Valid,
            Some((_, Syntax::Name(Name::Given(name)))) if name.eq_ignore_ascii_case("valid") => Margins::Valid,
            Some((_, Syntax::Name(Name::Given(name)))) if name.eq_ignore_ascii_case("same") => Margins::Same,
            Some((node, Syntax::List(items))) if items.iter().all(|it| matches!(it.kind, Syntax::List(_))) => {
                Margins::Explicit(self.padding(node, items.len())?)
            }
            Some((node, _)) => {
                return Err(self.source.error(node.span, r#"expected "same", "valid" or `[[before, after], ..]`"#));
            }
        };
        Ok(Windows { strides: self.integers_or_none(args.get(2))?, dilations: Vec::new(), margins })
    }

    fn integers_or_none(&self, node: Option<&Node<'t>>) -> Result<Vec<i64>> {
        node.map_or(Ok(Vec::new()), |node| self.integers(node))
    }
}
