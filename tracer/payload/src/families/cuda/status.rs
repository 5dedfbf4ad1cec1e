//! Tells the supervisor how CUDA tracing stands.

use forkline_wire::cuda::Status;
use forkline_wire::{Kind, Record, Text};

use super::cupti::CuptiError;
use crate::runtime::emit;

pub fn report(status: Status, number: u64, text: &[u8]) {
    emit::diagnostic(Record {
        arg: status as u32,
        id: Some(number),
        text: Text::narrow(text),
        ..Record::new(Kind::CudaStatus)
    });
}

pub fn report_error(error: CuptiError) {
    match error {
        CuptiError::Unusable(why) | CuptiError::Failed(why) => report(Status::Failed, 0, why.bytes()),
        CuptiError::Denied(why) => report(Status::Denied, 0, why.bytes()),
        CuptiError::Taken => report(Status::InUse, 0, b""),
    }
}
