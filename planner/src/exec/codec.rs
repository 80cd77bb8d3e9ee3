//! How our operators travel to other nodes.

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalExprNode;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::key_filter::{CollectKeysExec, FilterId};
use super::pace::PaceExec;
use super::scan::{Scan, ScanExec};
use super::series::SeriesExec;
use super::stage::{Stage, StageExec};
use crate::error::Error;
use crate::plan::Generator;

#[derive(Serialize, Deserialize)]
enum Operator {
    Scan(Arc<Scan>),
    CollectKeys(Vec<(String, FilterId)>),
    Pace,
    Series(Vec<(Generator, String)>),
    Stage(Stage),
}

#[derive(Message)]
struct Envelope {
    /// An [`Operator`], as JSON.
    #[prost(bytes, tag = "1")]
    operator: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    predicates: Vec<PhysicalExprNode>,
}

#[derive(Debug)]
pub(crate) struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, plan: Plan, out: &mut Vec<u8>, converter: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        let mut predicates = Vec::new();
        let operator = if let Some(exec) = plan.downcast_ref::<ScanExec>() {
            predicates = exec
                .predicates
                .iter()
                .map(|predicate| converter.physical_expr_to_proto(predicate, self))
                .collect::<Result<_>>()?;
            Operator::Scan(exec.scan.clone())
        } else if let Some(exec) = plan.downcast_ref::<CollectKeysExec>() {
            Operator::CollectKeys(exec.filters.clone())
        } else if plan.is::<PaceExec>() {
            Operator::Pace
        } else if let Some(exec) = plan.downcast_ref::<SeriesExec>() {
            Operator::Series(exec.values.clone())
        } else if let Some(exec) = plan.downcast_ref::<StageExec>() {
            Operator::Stage(exec.stage.clone())
        } else {
            return Err(DataFusionError::Internal(format!("cannot send {} to another node", plan.name())));
        };
        let envelope = Envelope { operator: serde_json::to_vec(&operator).map_err(Error::from)?, predicates };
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
        let input = || inputs.first().cloned().ok_or_else(|| Error::bug("an operator came without its input"));
        Ok(match serde_json::from_slice(&envelope.operator).map_err(Error::from)? {
            Operator::Scan(scan) => {
                let context = PhysicalPlanDecodeContext::new(context, self);
                let predicates = (scan.tests.iter().zip(&envelope.predicates))
                    .map(|(test, predicate)| {
                        converter.proto_to_physical_expr(predicate, &scan.schema_of(test), &context)
                    })
                    .collect::<Result<_>>()?;
                ScanExec::plan(Arc::unwrap_or_clone(scan), predicates)
            }
            Operator::CollectKeys(filters) => CollectKeysExec::plan(filters, input()?),
            Operator::Pace => PaceExec::plan(input()?),
            Operator::Series(values) => SeriesExec::plan(values, input()?),
            Operator::Stage(stage) => StageExec::plan(stage, input()?),
        })
    }
}
