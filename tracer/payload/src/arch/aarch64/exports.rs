//! Exported symbols that Rust cannot define: versioned ones, and indirect functions.
//!
//! glibc came to this CPU in 2.17, so that is the version of every older function, and no earlier form of one exists.

macro_rules! export_libc_stubs {
    (
        $handler:path, [$($direct:ident => $direct_handler:path,)*];
        $($name:literal $class:ident $(since $since:literal)? $(moved $moved:literal)? $(export $export:ident)?;)*
    ) => {
        crate::arch::common::declare_libc_stubs!(8);

        core::arch::global_asm!(
            r#"
            .pushsection .text.forkline_libc_stubs,"ax",@progbits
            .irp version, GLIBC_2.26, GLIBC_2.27, GLIBC_2.28, GLIBC_2.30, GLIBC_2.31, GLIBC_2.34, GLIBC_2.35
                .set .Lforkline_has_\version, 1
            .endr
            .macro forkline_define label, symbol
            \label:
                .if {is_exported}
                    .globl \label; .type \label, @function; .symver \label, \symbol
                .endif
            .endm

            .set forkline_row, 0
            .macro forkline_stub name, class, since=GLIBC_2.17, export=Default
                .ifc \export,Default
                    .ifdef .Lforkline_has_\since
                        forkline_define forkline_stub_\name, "\name@@\since"
                    .else
                        forkline_define forkline_stub_\name, "\name@@GLIBC_2.17"
                    .endif
                .endif
                mov x17, #forkline_row
                .ifdef forkline_direct_\class
                    b forkline_direct_\class
                .else
                    b forkline_libc_call
                .endif
                .set forkline_row, forkline_row + 1
            .endm

            .macro forkline_moved name, moved=none
                .ifdef .Lforkline_has_\moved
                    forkline_define forkline_moved_\name, "\name@\moved"
                    b forkline_stub_\name
                .endif
            .endm

            .balign 4
            .cfi_startproc
            "#,
            $(concat!("forkline_direct_", stringify!($direct), ": mov x5, x17; b {}"),)*
            ".globl forkline_libc_stubs; .hidden forkline_libc_stubs",
            "forkline_libc_stubs:",
            $(concat!(
                "forkline_stub ", $name, ", ", stringify!($class)
                $(, ", since=GLIBC_", $since)? $(, ", export=", stringify!($export))?
            ),)*
            "forkline_libc_call:",
            crate::arch::aarch64::open_frame!(32),
            "str x6, [sp, #16]; add x7, sp, #16; mov x6, x17",
            "bl {handler}",
            crate::arch::aarch64::close_frame!(32),
            "ret",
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

macro_rules! export_old_version {
    ($function:ident as $symbol:literal) => {};
}
pub(crate) use export_old_version;

macro_rules! export_ifunc {
    ($symbol:literal => $resolver:path) => {
        #[cfg(in_target)]
        core::arch::global_asm!(
            ".pushsection .text.forkline_ifunc,\"ax\",@progbits; .balign 4",
            concat!(".globl ", $symbol, "; .type ", $symbol, ", @gnu_indirect_function; ", $symbol, ": b {}"),
            ".popsection",
            sym $resolver,
        );
    };
}
pub(crate) use export_ifunc;
