//! How our operators and the calls of our functions travel to other nodes.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use covey_sql::error::Error;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{ScalarUDF, WindowUDF};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalPlanNode};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::group::{GroupExec, aggregate_of};
use super::join::{BUILD, Join, JoinExec, Layout, PROBE};
use super::key_filter::{CollectKeysExec, FilterId};
use super::ordered::OrderedExec;
use super::scan::{Scan, ScanExec};
use super::series::SeriesExec;
use super::sort::SortExec;
use super::stage::{Stage, StageExec};
use super::throttle::ThrottleExec;
use super::window::WindowExec;
use crate::functions::frame::OverFrame;
use crate::functions::{Call, FunctionRegistry};
use crate::operators::series::Generator;

#[derive(Serialize, Deserialize)]
enum Operator {
    Scan(Arc<Scan>),
    CollectKeys(Vec<(String, FilterId)>),
    /// Its expressions are each side of each key, and then the filter if it has one.
    Join {
        kind: String,
        layout: Layout,
    },
    Group,
    /// Its keys, if it has any, travel as those of a sort.
    Ordered(Vec<(bool, bool)>),
    Throttle {
        max_rows: usize,
    },
    Series(Vec<(Generator, String)>),
    /// For each key, whether it descends and whether NULL comes first.
    Sort(Vec<(bool, bool)>),
    Stage(Stage),
    Window,
}

#[derive(Message)]
struct Envelope {
    /// An [`Operator`], as JSON.
    #[prost(bytes, tag = "1")]
    operator: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    exprs: Vec<PhysicalExprNode>,
    /// The operator of DataFusion's that it stands in for.
    #[prost(message, optional, tag = "3")]
    model: Option<PhysicalPlanNode>,
}

fn direction(key: &PhysicalSortExpr) -> (bool, bool) {
    (key.options.descending, key.options.nulls_first)
}

/// The default codec knows no functions, which is enough for encoding.
#[derive(Debug, Default)]
pub struct Codec {
    functions: Arc<FunctionRegistry>,
}

impl Codec {
    pub fn new(functions: Arc<FunctionRegistry>) -> Self {
        Self { functions }
    }
}

impl PhysicalExtensionCodec for Codec {
    /// A function of DataFusion's gets no bytes, and so travels by its name alone.
    fn try_encode_udf(&self, udf: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        if let Some(call) = Call::of(udf) {
            call.encode(out)?;
        }
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let call = Call::decode(name, bytes, &self.functions)?;
        Ok(Arc::new(ScalarUDF::new_from_impl(call)))
    }

    fn try_encode_udwf(&self, udf: &WindowUDF, out: &mut Vec<u8>) -> Result<()> {
        if let Some(call) = OverFrame::of(udf) {
            serde_json::to_writer(out, call).map_err(Error::from)?;
        }
        Ok(())
    }

    fn try_decode_udwf(&self, _: &str, bytes: &[u8]) -> Result<Arc<WindowUDF>> {
        let call: OverFrame = serde_json::from_slice(bytes).map_err(Error::from)?;
        Ok(call.into_udf())
    }

    fn try_encode(
        &self,
        plan: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let (mut exprs, mut model) = (Vec::new(), None);
        let operator = if let Some(exec) = plan.downcast_ref::<ScanExec>() {
            exprs.extend(&exec.predicates);
            Operator::Scan(exec.scan.clone())
        } else if let Some(exec) = plan.downcast_ref::<JoinExec>() {
            let Join {
                kind,
                layout,
                keys,
                filter,
                ..
            } = &*exec.join;
            exprs.extend(keys.iter().flatten());
            if let Some((predicate, _)) = filter {
                exprs.push(predicate);
            }
            Operator::Join {
                kind: kind.to_string(),
                layout: layout.clone(),
            }
        } else if let Some(exec) = plan.downcast_ref::<CollectKeysExec>() {
            Operator::CollectKeys(exec.filters.clone())
        } else if let Some(exec) = plan.downcast_ref::<GroupExec>() {
            model = Some(converter.execution_plan_to_proto(&exec.bare_model()?, self)?);
            Operator::Group
        } else if let Some(exec) = plan.downcast_ref::<WindowExec>() {
            model = Some(converter.execution_plan_to_proto(&exec.bare_model()?, self)?);
            Operator::Window
        } else if let Some(SortExec { ordering, .. }) = plan.downcast_ref() {
            exprs.extend(ordering.iter().map(|key| &key.expr));
            Operator::Sort(ordering.iter().map(direction).collect())
        } else if let Some(OrderedExec { ordering, .. }) = plan.downcast_ref() {
            exprs.extend(ordering.iter().flatten().map(|key| &key.expr));
            Operator::Ordered(ordering.iter().flatten().map(direction).collect())
        } else if let Some(exec) = plan.downcast_ref::<ThrottleExec>() {
            Operator::Throttle {
                max_rows: exec.max_rows,
            }
        } else if let Some(exec) = plan.downcast_ref::<SeriesExec>() {
            Operator::Series(exec.values.clone())
        } else if let Some(exec) = plan.downcast_ref::<StageExec>() {
            Operator::Stage(exec.stage.clone())
        } else {
            return Err(DataFusionError::Internal(format!(
                "cannot send {} to another node",
                plan.name()
            )));
        };
        let exprs = exprs
            .into_iter()
            .map(|expr| converter.physical_expr_to_proto(expr, self))
            .collect::<Result<_>>()?;
        let envelope = Envelope {
            operator: serde_json::to_vec(&operator).map_err(Error::from)?,
            exprs,
            model,
        };
        Ok(envelope.encode(out).map_err(Error::bug)?)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let envelope = Envelope::decode(bytes).map_err(Error::bug)?;
        let input = || {
            inputs
                .first()
                .cloned()
                .ok_or_else(|| Error::bug("an operator came without its input"))
        };
        let context = PhysicalPlanDecodeContext::new(context, self);
        let decode = |expr: &PhysicalExprNode, schema: &Schema| {
            converter.proto_to_physical_expr(expr, schema, &context)
        };
        let ordering = |directions: Vec<(bool, bool)>| -> Result<Option<LexOrdering>> {
            let mut keys = Vec::new();
            for (expr, (descending, nulls_first)) in envelope.exprs.iter().zip(directions) {
                let options = SortOptions {
                    descending,
                    nulls_first,
                };
                keys.push(PhysicalSortExpr::new(
                    decode(expr, &input()?.schema())?,
                    options,
                ));
            }
            Ok(LexOrdering::new(keys))
        };
        Ok(
            match serde_json::from_slice(&envelope.operator).map_err(Error::from)? {
                Operator::Scan(scan) => {
                    let predicates = scan
                        .predicates
                        .iter()
                        .zip(&envelope.exprs)
                        .map(|(info, expr)| decode(expr, &scan.predicate_schema(info)))
                        .collect::<Result<_>>()?;
                    ScanExec::plan(Arc::unwrap_or_clone(scan), predicates)
                }
                Operator::Join { kind, layout } => {
                    let (keys, filter) = envelope.exprs.as_chunks();
                    let key = |[build, probe]: &[_; 2]| {
                        Ok([
                            decode(build, &inputs[BUILD].schema())?,
                            decode(probe, &inputs[PROBE].schema())?,
                        ])
                    };
                    let filter = filter
                        .first()
                        .map(|filter| decode(filter, &layout.filter_schema(inputs)))
                        .transpose()?;
                    JoinExec::plan(
                        kind.parse()?,
                        layout,
                        keys.iter().map(key).collect::<Result<_>>()?,
                        filter,
                        inputs.to_vec(),
                    )?
                }
                Operator::CollectKeys(filters) => CollectKeysExec::plan(filters, input()?),
                Operator::Group => {
                    let model = converter
                        .proto_to_execution_plan(&envelope.model.unwrap_or_default(), &context)?;
                    let model = aggregate_of(&model)
                        .ok_or_else(|| Error::bug("an aggregate came without its model"))?;
                    GroupExec::plan(Arc::new(model.clone()), input()?)
                }
                Operator::Window => {
                    let model = converter
                        .proto_to_execution_plan(&envelope.model.unwrap_or_default(), &context)?;
                    let call = model
                        .downcast_ref::<WindowAggExec>()
                        .and_then(|model| model.window_expr().first());
                    WindowExec::plan(
                        call.ok_or_else(|| Error::bug("a window came without its model"))?
                            .clone(),
                        input()?,
                    )?
                }
                Operator::Sort(directions) => {
                    let ordering = ordering(directions)?
                        .ok_or_else(|| Error::bug("a sort came without its keys"))?;
                    SortExec::plan(ordering, input()?)
                }
                Operator::Ordered(directions) => OrderedExec::plan(ordering(directions)?, input()?),
                Operator::Throttle { max_rows } => ThrottleExec::with_max_rows(max_rows, input()?),
                Operator::Series(values) => SeriesExec::plan(values, input()?),
                Operator::Stage(stage) => StageExec::plan(stage, input()?),
            },
        )
    }
}
