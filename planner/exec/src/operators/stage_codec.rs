//! Encodes a stage so that the calls in it keep their context.
//!
//! `datafusion-distributed` encodes a plan with its own codec first, and ours second. Its codec
//! accepts every function and writes nothing, so ours would never be asked about a [`Call`]. But a
//! plan may encode itself. So a stage does, with the same two codecs in the same order, except that
//! the first declines our calls. The receiver needs nothing special, since the bytes say which
//! codec wrote them.
//!
//! An exchange's keys lie outside any stage, so they must call none of our functions.

use std::sync::Arc;

use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use datafusion_distributed::DistributedCodec;
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, DeduplicatingProtoConverter, PhysicalExtensionCodec,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{PhysicalExtensionNode, PhysicalPlanNode};

use super::{Codec, Plan};
use crate::functions::Call;

/// Encodes a stage's root, and all the operators below it.
pub(super) fn encode_stage(stage: Plan) -> Result<PhysicalPlanNode> {
    let codec = ComposedPhysicalExtensionCodec::new(vec![
        Arc::new(ExchangeCodec),
        Arc::new(Codec::default()),
    ]);
    let converter = DeduplicatingProtoConverter::default();
    let mut extension = PhysicalExtensionNode::default();
    for input in stage.children() {
        extension
            .inputs
            .push(converter.execution_plan_to_proto(input, &codec)?);
    }
    codec.try_encode(stage, &mut extension.node, &converter)?;
    Ok(PhysicalPlanNode {
        physical_plan_type: Some(PhysicalPlanType::Extension(extension)),
    })
}

/// The library's codec, except that it leaves our calls to the next.
#[derive(Debug)]
struct ExchangeCodec;

impl PhysicalExtensionCodec for ExchangeCodec {
    fn try_encode(
        &self,
        plan: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        DistributedCodec.try_encode(plan, out, converter)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        DistributedCodec.try_decode(bytes, inputs, context, converter)
    }

    fn try_encode_udf(&self, udf: &ScalarUDF, _: &mut Vec<u8>) -> Result<()> {
        match Call::of(udf) {
            Some(_) => not_impl_err!("a call is for the next codec to encode"),
            None => Ok(()),
        }
    }
}
