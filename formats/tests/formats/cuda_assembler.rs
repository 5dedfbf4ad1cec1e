//! From CUPTI's records to events. The end-to-end tests replay real ones; these are the cases that a GPU seldom makes.

use forkline_formats::analysis::findings::{Code, findings};
use forkline_formats::model::Status;
use forkline_formats::model::cuda::{Gap, GapCause, GpuWork, KernelLaunch, WorkDetail};
use forkline_formats::{Process, Recording};
use forkline_wire::cuda::Activity;
use forkline_wire::{Kind, Record};
use proptest::prelude::*;

use crate::cupti::*;
use crate::support::*;

fn record(work: impl FnOnce(&mut Target) -> &mut Target) -> Recording {
    let mut target = Target::new(0, 100);
    work(&mut target).die(1000);
    Recorder::new().root(0, 100, "app").flush_cuda(0, &mut target).ended(0, 1000, Status::Exited(0)).finish(1000).open()
}

fn root(recording: &Recording) -> &Process {
    recording.tree().iter().next().unwrap()
}

fn message(recording: &Recording, code: Code) -> String {
    let found = findings(recording.session(), root(recording)).into_iter().find(|finding| finding.code == code);
    found.map(|finding| finding.message).unwrap_or_default()
}

#[test]
fn each_kind_of_work_keeps_its_details() {
    let peer_copy = Raw::new(Activity::PeerMemcpy, "").bytes(4, &[10, 3, 3]).words(8, &[64, 0, 70, 0, 80]);
    let recording = record(|target| {
        target.cuda([
            device(0, 0xab, "H100"),
            context(0),
            kernel("_Z1kIfEvPT_", 1, (0, 7), [10, 20]).words(144, &[5]),
            memcpy(4096, 2, (0, 7), [30, 40]),
            memset(128, 3, (0, 8), [50, 60]),
            peer_copy.words(32, &[0, CONTEXT, 9, 77]).words(60, &[4]),
            stream_sync(5, 7, [90, 95]),
        ])
    });
    let names = ["void k<float>(float*) 10..20", "[CUDA memcpy Host-to-Device] 30..40", "[CUDA memset] 50..60"];
    let names = names.iter().chain(&["[CUDA memcpy Peer-to-Peer] 70..80", "Stream sync 90..95"]);
    assert_eq!(timeline(&recording), Vec::from_iter(names.map(|name| format!(":{name}"))));

    let at = |stream, detail| GpuWork {
        device: 0,
        context: CONTEXT,
        stream,
        graph_node: 0,
        detail,
        launch: None,
        peers: None,
    };
    let launched = WorkDetail::Kernel {
        grid: [4, 3, 2],
        block: [32, 2, 1],
        registers: 16,
        static_shared: 256,
        dynamic_shared: 512,
    };
    let expected = [
        (
            1,
            GpuWork {
                graph_node: 5,
                launch: Some(KernelLaunch { grid_id: 0, launch_type: 0, local_memory: 0 }),
                ..at(7, launched)
            },
        ),
        (2, at(7, WorkDetail::Memcpy { bytes: 4096, copy_kind: 1, source_memory: 1, destination_memory: 3 })),
        (3, at(8, WorkDetail::Memset { bytes: 128, value: 7, memory: 3 })),
        (
            4,
            GpuWork {
                peers: Some([77, 0]),
                ..at(9, WorkDetail::Memcpy { bytes: 64, copy_kind: 10, source_memory: 3, destination_memory: 3 })
            },
        ),
        (5, at(7, WorkDetail::Sync { sync_kind: 3, event: u32::MAX })),
    ];
    let events = events(&recording);
    assert_eq!(
        Vec::from_iter(events.iter().map(|(_, it)| (it.detail.correlation(), *it.detail.gpu_work().unwrap()))),
        expected
    );
    assert_eq!(events[0].0.symbol, "_Z1kIfEvPT_");
    assert_eq!(root(&recording).device(&expected[0].1).unwrap().uuid, "GPU-abababab-abab-abab-abab-abababababab");
}

#[test]
fn no_work_starts_before_its_launch_whichever_arrives_first() {
    let recording = record(|target| {
        target
            .cuda([device(0, 1, ""), call("cuA", 1, 100, [50, 60]), kernel("a", 1, (0, 7), [45, 48])])
            .cuda([kernel("b", 2, (0, 7), [63, 68])])
            .cuda([call("cuB", 2, 100, [70, 80]), kernel("c", 2, (0, 7), [75, 90])])
    });
    assert_eq!(timeline(&recording), [":cuA 50..60", ":a 50..53", ":cuB 70..80", ":b 70..75", ":c 75..90"]);
    let cuda = root(&recording).cuda.as_ref().unwrap();
    assert_eq!((cuda.shifted, cuda.max_shift_ns), (2, 7));
}

#[test]
fn a_record_with_no_time_or_no_device_costs_nothing_else() {
    let times = [[0, 0], [30, 20], [10, u64::MAX], [40, 50]];
    let recording = record(|target| {
        target.cuda(times.map(|times| kernel("early", 1, (0, 7), times))).cuda([
            device(0, 1, "described late"),
            device(3, 2, "hidden").bytes(144, &[0]),
            kernel("stray", 2, (3, 7), [60, 70]),
        ])
    });
    assert_eq!(timeline(&recording), [":early 40..50", ":stray 60..70"]);
    let label = |(_, event): (_, forkline_formats::Event)| {
        root(&recording).device(event.detail.gpu_work().unwrap()).unwrap().label()
    };
    assert_eq!(
        Vec::from_iter(events(&recording).into_iter().map(label)),
        ["GPU-01010101 (described late)", "unknown GPU 3"]
    );
    assert_eq!(root(&recording).losses.lost(), 3);
    assert!(message(&recording, Code::EventsDropped).starts_with("lost 3 events because CUPTI gave no time"));
    assert!(message(&recording, Code::CuptiError).contains("device 3, which has 1 event"));
}

#[test]
fn an_exec_renumbers_neither_devices_nor_launches() {
    let program = |uuid, time| [device(0, uuid, "GPU"), kernel("k", 1, (0, 7), [time, time + 1])];
    let recording = record(|target| target.cuda(program(1, 10)).die(20).cuda(program(2, 30)));
    let ids = |(_, event): (_, forkline_formats::Event)| {
        (event.detail.correlation(), event.detail.gpu_work().unwrap().device)
    };
    assert_eq!(Vec::from_iter(events(&recording).into_iter().map(ids)), [(1, 0), (2, 1)]);
}

#[test]
fn only_an_ending_with_no_last_flush_loses_the_tail() {
    let gaps = |last| {
        let recording = record(|target| {
            target.cuda_status(5, forkline_wire::cuda::Status::Started, "/lib/libcupti.so").cuda_status(940, last, "")
        });
        root(&recording).cuda.as_ref().unwrap().gaps.clone()
    };
    assert_eq!(gaps(forkline_wire::cuda::Status::Flushed), [Gap { time: 940, cause: GapCause::TailLost(1000) }]);
    assert_eq!(gaps(forkline_wire::cuda::Status::FlushedAll), []);
}

#[test]
fn names_are_as_a_programmer_wrote_them() {
    // Each substitution doubles the length of the name.
    let bomb = (0..35).fold("_Z1f1pIiiE".to_owned(), |symbol, level| {
        let digit = char::from_digit(level, 36).unwrap().to_ascii_uppercase();
        format!("{symbol}S_IS{digit}_S{digit}_E")
    });
    let calls = ["cudaMalloc_v3020", "cudaMemcpy_ptds_v7000", "cudaGetDeviceProperties_v2_v12000", "cuMemAlloc_v2", ""];
    let recording = record(|target| {
        let kernels = ["f", "_Zbroken", "", &bomb].map(|symbol| kernel(symbol, 1, (0, 7), [5, 6]));
        target.cuda(calls.map(|name| call(name, 1, 100, [1, 2]).words(4, &[683]))).cuda(kernels)
    });
    let calls =
        ["cudaMalloc", "cudaMemcpy_ptds", "cudaGetDeviceProperties_v2", "cuMemAlloc_v2", "[CUDA driver call 683]"];
    let names = Vec::from_iter(events(&recording).into_iter().map(|(label, _)| label.name));
    assert_eq!(names, [&calls[..], &["f", "_Zbroken", "[unnamed kernel]", &bomb]].concat());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_bytes_in_a_record_give_an_event_or_a_count(
        records in prop::collection::vec((0..9usize, prop::collection::vec(prop_oneof![Just(0), any::<u8>()], 176)), 1..20),
    ) {
        let (mut target, mut expected) = (Target::new(0, 100), 0);
        for (kind, bytes) in records {
            let Raw(bytes, _) = Raw(bytes, String::new()).words(0, &[Activity::ALL[kind] as u32]);
            target.emit(100, [(1, Record { fields: &bytes, ..Record::new(Kind::CudaActivity) })]);
            expected += usize::from(Activity::ALL[kind].is_event());
        }
        let recording = Recorder::new().root(0, 100, "app").flush_cuda(0, target.die(9)).finish(9).open();
        prop_assert_eq!(events(&recording).len() + root(&recording).losses.lost() as usize, expected);
    }
}
