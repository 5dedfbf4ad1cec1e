// The recording as the scripts hold it. Times are nanoseconds from its start.

interface Span {
  start: number;
  end: number;
}

/** A span in a lane. `reach` is the latest end of it and of those before it. */
interface Placed extends Span {
  reach: number;
}

/** What can be selected. Its `key` names it in the URL. */
type Thing = Process | Thread | TimelineEvent | StackFrame | Wait | Cause;

interface Process extends Placed {
  type: "process";
  key: string;
  id: number;
  parent: Process | null;
  children: Process[];
  depth: number;
  pid: number;
  ppid: number;
  origin: string;
  label: string;
  program: string;
  /** Null if it outlived the recording. */
  status: string | null;
  failed: boolean;
  /** A command is null if the page had no room for it. */
  execs: { time: number; command: string | null }[];
  cpu: number | null;
  rss: number | null;
  events: number;
  findings: Finding[];
  /** By tid. */
  threads: Map<number, Thread>;
  /** Those that belong to no thread. */
  tracks: Track[];
  series: Series[];
  /** How many events began in each stretch that the page leaves out. */
  leftOut: (Span & { count: number })[];
  devices: Map<number, Device>;
  /** When its GPU work ran, and for what share of that time. */
  busy: (Placed & { share: number })[];
  /** When the critical path was in it. */
  path: Span[];
}

interface Finding {
  code: string;
  headline: string;
  /** Null unless it needs attention. */
  advice: string | null;
}

interface Thread extends Span {
  type: "thread";
  key: string;
  process: Process;
  tid: number;
  name: string;
  /** It hardly ran, and never in the user's code. */
  isIdle: boolean;
  samples: Samples;
  tracks: Track[];
  waits: Wait[];
}

/** In order of start. */
interface Samples {
  starts: Float64Array;
  durations: Float64Array;
  /** The latest end of each and of those before it. */
  reaches: Float64Array;
  states: Uint8Array;
  stacks: Uint32Array;
}

/** A function, at any of its lines. */
interface Callable {
  id: number;
  name: string;
  /** `file:line` where it begins, or its program or library. */
  place: string;
  kind: "python" | "python-library" | "import" | "native" | "native-library" | "folded";
}

/** A function, for as long as it was on the stack in one sample after another. */
interface StackFrame extends Placed {
  type: "frame";
  key: string;
  thread: Thread;
  process: Process;
  callable: Callable;
  depth: number;
  running: number;
}

interface Label {
  kind: string;
  shape: string;
  name: string;
  /** The name of its row beside the thread's own. */
  row?: string;
  domain?: string;
  category?: string;
  color?: number;
  events: TimelineEvent[];
}

interface TimelineEvent extends Placed {
  type: "event";
  key: string;
  label: Label;
  process: Process;
  tid: number;
  depth: number;
  correlation: number | null;
  work: Work | null;
  value: string | null;
  fields: string | null;
  endedBy: number | null;
  isUnfinished: boolean;
  /** The call that launched this work, and the work that this call launched. */
  call: TimelineEvent | null;
  launched: TimelineEvent[] | null;
}

interface Work {
  device: number | null;
  stream: number | null;
  bytes?: number;
  facts: { term: string; value: string }[];
}

interface Device {
  label: string;
  uuid: string;
}

/** Events that share a row. */
interface Track {
  thread: Thread | null;
  /** What the row is, after its thread's or its device's name. */
  name: string;
  device: Device | null;
  /** Whether it is shown only while its thread is open. */
  isDetail: boolean;
  lanes: TimelineEvent[][];
}

interface Wait extends Span {
  type: "wait";
  key: string;
  thread: Thread;
  process: Process;
  object: string;
  link: "seen" | "inferred" | "clock" | "outside" | "never" | "unknown";
  waker: Thread | null;
  wakeTime: number | null;
}

interface Cause extends Span {
  type: "cause";
  key: string;
  kind: string;
  isFault: boolean;
  /** The culprit's, and then those of a deadlock's other members. */
  threads: Thread[];
  process: Process;
  function: string | null;
  isImport: boolean;
  time: number;
  share: number;
  headline: string;
  details: string[];
  advice: string;
}

interface Series {
  process: Process;
  kind: string;
  name: string;
  samples: { start: number; value: number }[];
  low: number;
  high: number;
}

/** Text, or a number as people read it with the value to sort it by. */
type Cell = string | { text: string; value: number | null };

interface TableRow {
  cells: Cell[];
  depth?: number;
  isMinor?: boolean;
  isFailed?: boolean;
  /** Goes to what the row is about. */
  activate?: () => void;
}

interface Table {
  headings: string[];
  nameColumn: number;
  rows: TableRow[];
  /** A sentence on what the rows cover or leave out. */
  note?: string;
  /** Whether it cannot follow the selected time. */
  isWholeRecording?: boolean;
}

interface Report {
  name: string;
  title: string;
  tab: string;
  headings: string[];
  nameColumn: number;
  /** The kinds of event whose durations it adds up, if that is what it does. */
  timedKinds: string[];
  allRows: number;
  rows: { order: number; cells: Cell[]; depth: number; isMinor: boolean; isLibrary: boolean; process: number | null }[];
}

/** The children of a process that share one row. */
interface Group {
  key: string;
  parent: Process | null;
  members: Process[];
  lanes: Process[][];
}

type RowContent =
  | { type: "process"; process: Process }
  | { type: "group"; group: Group }
  | { type: "finding"; process: Process; finding: Finding }
  | { type: "thread"; process: Process; thread: Thread }
  | { type: "more-threads"; process: Process; count: number; areIdle: boolean }
  | { type: "stack"; process: Process; thread: Thread }
  | { type: "track"; process: Process; track: Track }
  | { type: "chart"; process: Process; series: Series[] }
  | { type: "left-out"; process: Process };

/** A row of the timeline. `toggles` is the key in `state.open` that a click on its name adds or removes. */
type Row = RowContent & { top: number; height: number; toggles: string | null };

/** A function under its callers, or the program, process or thread that they ran in. */
interface CallNode {
  name: string;
  callable: Callable | null;
  parent: CallNode | null;
  children: Map<unknown, CallNode>;
  total: number;
  self: number;
}
