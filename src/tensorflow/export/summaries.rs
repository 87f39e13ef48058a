//! Summaries as TensorFlow's ops, whose tags and results are strings.

use prost::Message;

use super::writer::{Operand, Writer, node};
use crate::data::Array;
use crate::error::Result;
use crate::ir::{Node, Op};
use crate::tensorflow::proto::event::Metadata;
use crate::tensorflow::proto::{AttrValue, NodeDef, STRING, TensorProto};
use crate::tensorflow::summary::{Dashboard, Logged};

impl Writer {
    /// Adds the summary op `name` for `source`, whose operand, unless it is a text, has been written as `values`.
    pub(super) fn summary(
        &mut self,
        name: &str,
        logged: &Logged,
        source: &Node,
        values: Option<&Operand>,
    ) -> Result<()> {
        let summary = node(logged.dashboard.tensorflow_type()).input(self.string(name, "tag", logged.tag.as_bytes()));
        let summary = match (&source.op, values) {
            (Op::Constant(text), _) => summary
                .input(self.string(name, "text", text.0.bytes()))
                .input(self.string(name, "metadata", &Metadata::text().encode_to_vec()))
                .attr("T", string_dtype()),
            (_, values) => {
                let values =
                    self.laid_out(name, logged.dashboard, values.expect("a summary has an operand").clone())?;
                let count = || values.ty.shape[0].max(1);
                match logged.dashboard {
                    Dashboard::Image => summary.operands([&values]).attr("max_images", count()),
                    Dashboard::Audio { sample_rate } => {
                        let rate = self.part(name, "sample_rate", &Array::from(sample_rate as f32));
                        summary.input(&values.name).input(rate.name).attr("max_outputs", count())
                    }
                    _ => summary.operands([&values]),
                }
            }
        };
        self.add(name, summary);
        Ok(())
    }

    /// `MergeSummary` needs an input, so a merge of nothing is the empty summary.
    pub(super) fn merge(&mut self, name: &str, members: Vec<String>) {
        let merge = node("MergeSummary").attr("N", members.len());
        self.add(name, if members.is_empty() { string(b"") } else { NodeDef { input: members, ..merge } });
    }

    fn laid_out(&mut self, owner: &str, dashboard: Dashboard, mut values: Operand) -> Result<Operand> {
        let layout = dashboard.layout(&values.ty)?;
        if values.ty.dtype != layout.dtype {
            let cast =
                Operand { name: self.reserve(&format!("{owner}/Cast")), ty: layout.with_shape(&values.ty.shape) };
            self.op(&cast.name, &Op::Cast(layout.dtype), &[values])?;
            values = cast;
        }
        if values.ty != layout {
            let reshaped = Operand { name: self.reserve(&format!("{owner}/Reshape")), ty: layout };
            self.op(&reshaped.name, &Op::Reshape(reshaped.ty.shape.clone()), &[values])?;
            values = reshaped;
        }
        Ok(values)
    }

    fn string(&mut self, owner: &str, part: &str, bytes: &[u8]) -> String {
        let name = self.reserve(&format!("{owner}/{part}"));
        self.add(&name, string(bytes));
        name
    }
}

fn string(bytes: &[u8]) -> NodeDef {
    node("Const").attr("dtype", string_dtype()).attr("value", TensorProto::string(bytes))
}

fn string_dtype() -> AttrValue {
    AttrValue { r#type: Some(STRING), ..AttrValue::default() }
}
