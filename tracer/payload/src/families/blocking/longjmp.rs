//! A signal handler may leave a blocking call by a jump, and the thread must not then seem to be in it still.

use super::Untimed;
use crate::{arch, osrt};

macro_rules! stand_in {
    ($function:ident = $symbol:literal, $id:ident) => {
        pub mod $function {
            pub extern "C" fn choose(buffer: *const usize) -> usize {
                super::on_jump(super::Untimed::$id, buffer)
            }
        }
        arch::jump_to_result!(
            #[cfg_attr(in_target, unsafe(export_name = $symbol))]
            $function => $function::choose
        );
    };
}

stand_in!(longjmp = "longjmp", Longjmp);
stand_in!(bsd_longjmp = "_longjmp", BsdLongjmp);
stand_in!(siglongjmp = "siglongjmp", Siglongjmp);
stand_in!(fortified_longjmp = "__longjmp_chk", FortifiedLongjmp);

fn on_jump(function: Untimed, buffer: *const usize) -> usize {
    // SAFETY: each of these functions takes a `jmp_buf`.
    osrt::leave_by_jump(|| unsafe { arch::stack_pointer_in_jump_buffer(buffer) });
    function.next() as usize
}
