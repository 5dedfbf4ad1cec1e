//! Exported symbols that Rust cannot define: versioned ones, and indirect functions.

/// Exports a stub for each row, and defines `stub_address(index)`. A stub calls `handler` with six integer arguments,
/// the row's index, and the address of the seventh argument if there is one. The rows' keywords are those of
/// `forkline_wire::with_osrt_functions`.
///
/// A row whose class is in the first list has at most five arguments. Its stub jumps to that class's handler, with the
/// index as the sixth, so that the handler can in turn jump to libc.
///
/// A stub has no size, so the loader copies nothing from it if a program has a library's variable of the same name.
macro_rules! export_libc_stubs {
    (
        $handler:path, [$($direct:ident => $direct_handler:path,)*];
        $($name:literal $class:ident $(since $since:literal)? $(moved $moved:literal)? $(export $export:ident)?;)*
    ) => {
        crate::arch::common::declare_libc_stubs!(16);

        core::arch::global_asm!(
            r#"
            .pushsection .text.forkline_libc_stubs,"ax",@progbits
            .macro forkline_export label, symbol
                .if {is_exported}
                    .globl \label; .type \label, @function
                    .symver \label, \symbol
                .endif
            .endm

            // GLIBC_2.2.5 is this CPU's oldest version.
            .set forkline_row, 0
            .macro forkline_stub name, class, since=GLIBC_2.2.5, export=Default
                .balign 16
                .ifc \export,Default
                forkline_stub_\name:
                    forkline_export forkline_stub_\name, \name@@\since
                .endif
                .ifc \export,Old
                forkline_old_\name:
                    forkline_export forkline_old_\name, \name@\since
                .endif
                .ifdef forkline_is_direct_\class
                    .byte 0x41, 0xb9; .long forkline_row    // mov r9d, row
                    forkline_jump_to_\class
                .else
                    .byte 0x41, 0xbb; .long forkline_row    // mov r11d, row
                    jmp forkline_libc_call
                .endif
                .set forkline_row, forkline_row + 1
            .endm

            // A second version needs an address of its own, or the linker would drop the first.
            .macro forkline_moved name, moved
                .ifnb \moved
                forkline_moved_\name:
                    forkline_export forkline_moved_\name, \name@\moved
                    jmp forkline_stub_\name
                .endif
            .endm

            .cfi_startproc
            "#,
            $(
                concat!(".set forkline_is_direct_", stringify!($direct), ", 1"),
                concat!(".macro forkline_jump_to_", stringify!($direct), "; jmp {}; .endm"),
            )*
            r#"
            .globl forkline_libc_stubs; .hidden forkline_libc_stubs
            .balign 16
        forkline_libc_stubs:
            "#,
            $(concat!(
                "forkline_stub ", $name, ", ", stringify!($class)
                $(, ", since=GLIBC_", $since)? $(, ", export=", stringify!($export))?
            ),)*
            r#"
        forkline_libc_call:
            lea r10, [rsp + 8]
            push r10; .cfi_def_cfa_offset 16    // keeps the stack aligned
            push r10; .cfi_def_cfa_offset 24
            push r11; .cfi_def_cfa_offset 32
            call {handler}
            add rsp, 24; .cfi_def_cfa_offset 8
            ret
            "#,
            $(concat!("forkline_moved ", $name $(, ", GLIBC_", $moved)?),)*
            ".cfi_endproc",
            ".popsection",
            $(sym $direct_handler,)*
            handler = sym $handler,
            is_exported = const cfg!(in_target) as u8,
        );
    };
}
pub(crate) use export_libc_stubs;

/// Exports the function whose unmangled name is `$function` as this CPU's oldest version of `$symbol`.
macro_rules! export_old_version {
    ($function:ident as $symbol:literal) => {
        #[cfg(in_target)]
        core::arch::global_asm!(concat!(".symver {}, ", $symbol, "@GLIBC_2.2.5"), sym $function);
    };
}
pub(crate) use export_old_version;

/// Exports an `STT_GNU_IFUNC` symbol, for which the loader calls `resolver` at each lookup.
macro_rules! export_ifunc {
    ($symbol:literal => $resolver:path) => {
        #[cfg(in_target)]
        core::arch::global_asm!(
            ".pushsection .text.forkline_ifunc,\"ax\",@progbits",
            concat!(".globl ", $symbol, "; .type ", $symbol, ", @gnu_indirect_function"),
            concat!($symbol, ": jmp {}"),
            ".popsection",
            sym $resolver,
        );
    };
}
pub(crate) use export_ifunc;
