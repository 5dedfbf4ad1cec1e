//! Real records from each major version of CUPTI. They are of tests/gpu/known_work.cu on an H100, so the expected
//! values are those in its source.

use crate::support::Lab;

#[test]
fn captured_records_decode_to_the_work_that_the_program_did() {
    let lab = Lab::with_cuda();
    for version in ["11.8", "12", "13"] {
        println!("CUPTI {version}");
        let capture = format!("{}/tests/fixtures/cupti-{version}.capture", env!("CARGO_MANIFEST_DIR"));
        lab.sh(&format!(
            "REPLAY='{capture}' FORKLINE_CLOCK=monotonic forkline profile -fo run ./uses_cuda init replay"
        ))
        .ok();
        let recorded = lab.open("run");
        assert_eq!(
            (&recorded.processes[0]["events"], recorded.lost(), recorded.cuda_codes()),
            (&199.into(), 0, vec![])
        );

        let kernels = "SELECT value, count(*), gridX, gridY, gridZ, blockX, blockY, blockZ, staticSharedMemory,
                              dynamicSharedMemory, count(DISTINCT nullif(graphNodeId, 0)), min(registersPerThread) BETWEEN 4 AND 32
                       FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = demangledName GROUP BY 1";
        let expected =
            ["in_graph|12|1|1|1|1|1|1|0|0|3|1", "void demo::scale<float>(float*, float)|10|4|3|2|32|2|1|256|512|0|1"];
        assert_eq!(recorded.rows(kernels), expected);

        let extras = "SELECT count(DISTINCT gridId), min(launchType), max(launchType), max(localMemoryPerThread)
                      FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE graphNodeId IS NULL";
        assert_eq!(recorded.rows(extras), ["10|1|1|0"]);
        let gpu = "SELECT id, smCount, computeMajor, computeMinor, l2CacheSize >> 20, totalMemory >> 30,
                          clockRate / 1000000, memoryBandwidth / 1000000000 FROM TARGET_INFO_GPU";
        assert_eq!(recorded.rows(gpu), ["0|132|9|0|50|79|1980|3352"]);

        let copies = "SELECT copyKind, bytes, count(*) FROM CUPTI_ACTIVITY_KIND_MEMCPY GROUP BY 1";
        assert_eq!(recorded.rows(copies), ["1|1048576|3", "2|1000|2", "8|8192|1"]);
        assert_eq!(recorded.rows("SELECT value, bytes FROM CUPTI_ACTIVITY_KIND_MEMSET"), ["7|4096"]);
        assert_eq!(
            recorded.rows("SELECT syncType FROM CUPTI_ACTIVITY_KIND_SYNCHRONIZATION ORDER BY start"),
            ["3", "4"]
        );

        let launches = "SELECT value, count(*), min(kernel.start > call.start), count(DISTINCT streamId)
                        FROM CUPTI_ACTIVITY_KIND_KERNEL kernel JOIN CUPTI_ACTIVITY_KIND_RUNTIME call USING (correlationId)
                        JOIN StringIds ON id = nameId GROUP BY 1";
        assert_eq!(recorded.rows(launches), ["cudaGraphLaunch|12|1|1", "cudaLaunchKernel|10|1|1"]);
        let failures = "SELECT value, returnValue FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN StringIds ON id = nameId
                        WHERE returnValue != 0 ORDER BY start";
        assert_eq!(recorded.rows(failures), ["cudaSetDevice|101", "cudaGetLastError|101"]);

        let trace = lab.sh("forkline export -t json -o - run").ok().stdout;
        assert!(trace.contains("GPU-00112233-4455-6677-8899-aabbccddeeff") && trace.contains("NVIDIA H100 80GB HBM3"));
    }
}
