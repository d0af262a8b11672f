; The thread pool. The caller and the workers claim chunks atomically, so a worker that is asleep, slow, or lost
; in a fork only leaves more for the others. Each thread starts at its own chunk, which keeps data in its cache.
;
; A chunk is open while its flag holds the job's number. The job's fields are read only after a chunk is claimed,
; and the job can't end before that chunk does.
;
; A job's team is the threads that it can use: the first so many. The others are neither woken nor kept awake.

declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.cttz.i64(i64, i1)

@tj_threads = external global i64
@tj_thread_ceiling = external global ptr
@job = internal global [8 x i64] zeroinitializer, align 64  ; number, kernel, environment, iterations, chunks, team
@finished = internal global [8 x i64] zeroinitializer, align 64
@flags = internal global [64 x [8 x i64]] zeroinitializer, align 64
@busy = internal global i64 0, align 64
@workers = internal global i64 0
@sleepers = internal global i64 0  ; a bit for each
@mutex = internal global [128 x i8] zeroinitializer, align 64
@wakeups = internal global [64 x [128 x i8]] zeroinitializer, align 64

; At start-up, and in the child of a fork, where the workers are gone.
define void @tj_reset_threads() nounwind {
  store i64 0, ptr @busy
  store i64 0, ptr @workers
  store i64 0, ptr @sleepers
  call void @os_init_mutex(ptr @mutex)
  ret void
}

; Chunks of a long loop start at a multiple of 32 iterations, so that only the last has a ragged end.
define internal i64 @boundary(i64 %chunk, i64 %iterations, i64 %chunks) alwaysinline {
  %scaled = mul i64 %chunk, %iterations
  %even = udiv i64 %scaled, %chunks
  %long = icmp sge i64 %iterations, 8192
  %inner = icmp slt i64 %chunk, %chunks
  %rounds = and i1 %long, %inner
  %rounded = and i64 %even, -32
  %result = select i1 %rounds, i64 %rounded, i64 %even
  ret i64 %result
}

define internal void @run_chunk(ptr %kernel, ptr %environment, i64 %chunk, i64 %iterations, i64 %chunks) {
  %next = add i64 %chunk, 1
  %from = call i64 @boundary(i64 %chunk, i64 %iterations, i64 %chunks)
  %to = call i64 @boundary(i64 %next, i64 %iterations, i64 %chunks)
  call void %kernel(ptr %environment, i64 %from, i64 %to, i64 %chunk)
  ret void
}

define internal void @work(i64 %number, i64 %thread, i64 %team) {
start:
  %count = load atomic i64, ptr getelementptr (i64, ptr @job, i64 4) monotonic, align 8
  %scaled = mul i64 %thread, %count
  %own = udiv i64 %scaled, %team
  br label %try
try:
  %k = phi i64 [0, %start], [%following, %onward]
  %ahead = add i64 %own, %k
  %chunk = urem i64 %ahead, %count
  %flag = getelementptr [8 x i64], ptr @flags, i64 %chunk
  %state = load atomic i64, ptr %flag monotonic, align 8
  %open = icmp eq i64 %state, %number
  br i1 %open, label %claim, label %onward
claim:
  %pair = cmpxchg ptr %flag, i64 %number, i64 0 acquire monotonic
  %mine = extractvalue {i64, i1} %pair, 1
  br i1 %mine, label %run, label %onward
run:
  %kernel = load ptr, ptr getelementptr (i64, ptr @job, i64 1)
  %environment = load ptr, ptr getelementptr (i64, ptr @job, i64 2)
  %iterations = load i64, ptr getelementptr (i64, ptr @job, i64 3)
  %chunks = load i64, ptr getelementptr (i64, ptr @job, i64 4)
  call void @run_chunk(ptr %kernel, ptr %environment, i64 %chunk, i64 %iterations, i64 %chunks)
  atomicrmw add ptr @finished, i64 1 release
  br label %onward
onward:
  %following = add i64 %k, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %try, label %done
done:
  ret void
}

; Spin for a moment after each job, since the next usually follows at once; then sleep. While it spins it lets others
; run now and then, since on a busy machine the caller may be waiting for this very core.
define internal ptr @worker(ptr %argument) {
start:
  %thread = ptrtoint ptr %argument to i64
  %bit = shl i64 1, %thread
  %wakeup = getelementptr [128 x i8], ptr @wakeups, i64 %thread
  call void @os_init_condition(ptr %wakeup)
  br label %spin
spin:
  %seen = phi i64 [0, %start], [%number, %go], [%number, %onward], [%number, %awake]
  %spins = phi i64 [0, %start], [0, %go], [%spun, %onward], [%spun, %awake]
  %number = load atomic i64, ptr @job acquire, align 8
  %team = load atomic i64, ptr getelementptr (i64, ptr @job, i64 5) monotonic, align 8
  %new = icmp ne i64 %number, %seen
  %wanted = icmp slt i64 %thread, %team
  %due = and i1 %new, %wanted
  br i1 %due, label %go, label %idle
go:
  call void @work(i64 %number, i64 %thread, i64 %team)
  br label %spin
idle:
  call void @relax()
  %spun = add i64 %spins, 1
  %beat = and i64 %spun, 127
  %polite = icmp eq i64 %beat, 0
  br i1 %polite, label %yield, label %onward
yield:
  call void @os_yield()
  br label %onward
onward:
  %patient = icmp slt i64 %spun, 4000
  br i1 %patient, label %spin, label %retire
retire:
  call void @os_lock(ptr @mutex)
  atomicrmw add ptr @sleepers, i64 %bit seq_cst
  %latest = load atomic i64, ptr @job seq_cst, align 8
  %quiet = icmp eq i64 %latest, %number
  br i1 %quiet, label %sleep, label %awake
sleep:
  call void @os_wait(ptr %wakeup, ptr @mutex)
  br label %awake
awake:
  atomicrmw sub ptr @sleepers, i64 %bit seq_cst
  call void @os_unlock(ptr @mutex)
  br label %spin
}

define internal void @wake(i64 %team) {
start:
  %others = sub i64 64, %team
  %members = lshr i64 -1, %others
  %sleepers = load atomic i64, ptr @sleepers seq_cst, align 8
  %wanted = and i64 %sleepers, %members
  %awake = icmp eq i64 %wanted, 0
  br i1 %awake, label %done, label %settle
settle:  ; a worker holds the mutex from when it sets its bit until it waits
  call void @os_lock(ptr @mutex)
  call void @os_unlock(ptr @mutex)
  br label %signal
signal:
  %left = phi i64 [%wanted, %settle], [%rest, %signal]
  %thread = call i64 @llvm.cttz.i64(i64 %left, i1 true)
  %wakeup = getelementptr [128 x i8], ptr @wakeups, i64 %thread
  call void @os_signal(ptr %wakeup)
  %below = sub i64 %left, 1
  %rest = and i64 %left, %below
  %more = icmp ne i64 %rest, 0
  br i1 %more, label %signal, label %done
done:
  ret void
}

; There are at most 64 chunks, so more threads would have nothing to do.
define internal i64 @usable(i64 %setting) {
start:
  %threads = call i64 @llvm.smin.i64(i64 %setting, i64 64)
  %ceiling = load atomic ptr, ptr @tj_thread_ceiling monotonic, align 8
  %none = icmp eq ptr %ceiling, null
  br i1 %none, label %free, label %ask
free:
  ret i64 %threads
ask:
  %answer = call i32 %ceiling()
  %limit = sext i32 %answer to i64
  %least = call i64 @llvm.smin.i64(i64 %threads, i64 %limit)
  ret i64 %least
}

define internal void @start_workers(i64 %threads) {
start:
  br label %test
test:
  %workers = load i64, ptr @workers
  %next = add i64 %workers, 1
  %short = icmp slt i64 %next, %threads
  br i1 %short, label %create, label %done
create:
  store i64 %next, ptr @workers
  %argument = inttoptr i64 %next to ptr
  call i1 @os_start_thread(ptr @worker, ptr %argument, i64 8388608)  ; however low `ulimit -s` is
  br label %test
done:
  ret void
}

; Run a kernel over its iterations, and give the number of chunks. `grains` is its work, in units that pay for a thread.
; If chunks are `cheap`, a long loop gets several for each thread, which evens out their loads.
; `polled` is the context if the kernel can be interrupted, which must go on working while the caller waits.
define i64 @tj_parallel(ptr %kernel, ptr %environment, i64 %iterations, i64 %grains, i1 %cheap, ptr %polled) nounwind {
start:
  %setting = load atomic i64, ptr @tj_threads monotonic, align 8
  %least = call i64 @llvm.smin.i64(i64 %setting, i64 %iterations)
  %alone = icmp sle i64 %least, 1
  %small = icmp slt i64 %grains, 1
  %serial = or i1 %alone, %small
  br i1 %serial, label %whole, label %large
large:
  %threads = call i64 @usable(i64 %setting)
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %cut, label %whole
whole:
  call void %kernel(ptr %environment, i64 0, i64 %iterations, i64 0)
  ret i64 1
cut:
  %long = icmp sge i64 %grains, 32
  %ample = and i1 %long, %cheap
  %spare = shl i64 %threads, 2
  %desired = select i1 %ample, i64 %spare, i64 %threads
  %afforded = add i64 %grains, 1
  %limit.0 = call i64 @llvm.smin.i64(i64 %desired, i64 %afforded)
  %limit.1 = call i64 @llvm.smin.i64(i64 %limit.0, i64 %iterations)
  %chunks = call i64 @llvm.smin.i64(i64 %limit.1, i64 64)
  %pair = cmpxchg ptr @busy, i64 0, i64 1 acquire monotonic
  %free = extractvalue {i64, i1} %pair, 1
  br i1 %free, label %post, label %unaided
unaided:
  %own = phi i64 [0, %cut], [%own.next, %unaided]
  call void @run_chunk(ptr %kernel, ptr %environment, i64 %own, i64 %iterations, i64 %chunks)
  %own.next = add i64 %own, 1
  %left = icmp slt i64 %own.next, %chunks
  br i1 %left, label %unaided, label %done
post:
  %team = call i64 @llvm.smin.i64(i64 %threads, i64 %chunks)
  call void @start_workers(i64 %team)
  %previous = load i64, ptr @job
  %number = add i64 %previous, 1
  store ptr %kernel, ptr getelementptr (i64, ptr @job, i64 1)
  store ptr %environment, ptr getelementptr (i64, ptr @job, i64 2)
  store i64 %iterations, ptr getelementptr (i64, ptr @job, i64 3)
  store atomic i64 %chunks, ptr getelementptr (i64, ptr @job, i64 4) monotonic, align 8
  store atomic i64 %team, ptr getelementptr (i64, ptr @job, i64 5) monotonic, align 8
  store atomic i64 0, ptr @finished monotonic, align 8
  br label %open
open:
  %k = phi i64 [0, %post], [%following, %open]
  %flag = getelementptr [8 x i64], ptr @flags, i64 %k
  store atomic i64 %number, ptr %flag release, align 8
  %following = add i64 %k, 1
  %more = icmp slt i64 %following, %chunks
  br i1 %more, label %open, label %publish
publish:
  store atomic i64 %number, ptr @job seq_cst, align 8
  call void @wake(i64 %team)
  call void @work(i64 %number, i64 0, i64 %team)
  br label %wait
wait:
  %spins = phi i64 [0, %publish], [%spun, %pause], [0, %yield], [0, %attend]
  %count = load atomic i64, ptr @finished acquire, align 8
  %all = icmp eq i64 %count, %chunks
  br i1 %all, label %end, label %pause
pause:
  call void @relax()
  %spun = add i64 %spins, 1
  %patient = icmp slt i64 %spun, 128
  br i1 %patient, label %wait, label %yield
yield:
  call void @os_yield()
  %alarm = load atomic i8, ptr @tj_alarm monotonic, align 1
  %ringing = icmp ne i8 %alarm, 0
  %able = icmp ne ptr %polled, null
  %due = and i1 %ringing, %able
  br i1 %due, label %attend, label %wait
attend:
  call i1 @tj_attend(ptr %polled)
  br label %wait
end:
  store atomic i64 0, ptr @busy release, align 8
  br label %done
done:
  ret i64 %chunks
}

; The context in which a chunk allocates. The first has the caller's own, and the others are kept in that.
define ptr @tj_context_of(ptr %context, i64 %chunk) nounwind {
start:
  %first = icmp eq i64 %chunk, 0
  br i1 %first, label %own, label %look
own:
  ret ptr %context
look:
  %slots = getelementptr i8, ptr %context, i64 640
  %slot = getelementptr ptr, ptr %slots, i64 %chunk
  %kept = load ptr, ptr %slot
  %none = icmp eq ptr %kept, null
  br i1 %none, label %make, label %found
found:
  ret ptr %kept
make:
  %new = call ptr @new_context()
  store ptr %new, ptr %slot
  %call = call ptr @call_of(ptr %context)
  %call.at = getelementptr i8, ptr %new, i64 120
  store ptr %call, ptr %call.at
  ret ptr %new
}

; After chunk `failed` has failed: move its details to the caller's context, and free what all the chunks still hold.
define void @tj_take_over(ptr %context, i64 %failed, i64 %chunks, ptr %details, i64 %size) nounwind {
start:
  %first = icmp eq i64 %failed, 0
  br i1 %first, label %test, label %move
move:
  %place = getelementptr i8, ptr %context, i64 128
  %target = load ptr, ptr %place
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %details, i64 %size, i1 false)
  br label %test
test:
  %chunk = phi i64 [1, %start], [1, %move], [%following, %clear]
  %more = icmp slt i64 %chunk, %chunks
  br i1 %more, label %clear, label %done
clear:
  %own = call ptr @tj_context_of(ptr %context, i64 %chunk)
  call void @clear_context(ptr %own)
  %following = add i64 %chunk, 1
  br label %test
done:
  ret void
}
