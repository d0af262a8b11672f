; Let Python handle its signals during a long call, at the cost of a load and a branch in some loops.
;
; Python's own handler of a signal only makes a note of it. So while the main thread is in compiled code, a ticker
; raises `@tj_alarm` ten times a second. A loop that sees it calls `@tj_attend`, where the main thread takes the GIL and
; has Python run its handlers. If one raises, the call is stopped: the alarm stays up, and all its threads return.
; The ticker ends after a second with nothing to watch.
;
; In the context:  120 for a chunk's, that of its call, 136 the call that was watched before this one, 144 stopped.

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()

@tj_alarm = global i8 0, align 64
@tj_main_thread = global i64 0, align 64
@watched = internal global ptr null
@ticking = internal global i8 0

define void @tj_reset_interrupts() nounwind {
  %self = call i64 @os_thread()
  store i64 %self, ptr @tj_main_thread
  store ptr null, ptr @watched
  store i8 0, ptr @ticking
  store i8 0, ptr @tj_alarm
  ret void
}

define internal i1 @on_main_thread() alwaysinline {
  %self = call i64 @os_thread()
  %main = load i64, ptr @tj_main_thread
  %same = icmp eq i64 %self, %main
  ret i1 %same
}

define internal i1 @tick() {
  call void @os_sleep(i32 100000)
  %call = load atomic ptr, ptr @watched seq_cst, align 8
  %busy = icmp ne ptr %call, null
  %alarm = zext i1 %busy to i8
  store atomic i8 %alarm, ptr @tj_alarm seq_cst, align 1
  ret i1 %busy
}

define internal ptr @ticker(ptr %unused) {
start:
  br label %wait
wait:
  %idle = phi i64 [0, %start], [%ticks, %wait], [0, %resume]
  %busy = call i1 @tick()
  %more = add i64 %idle, 1
  %ticks = select i1 %busy, i64 0, i64 %more
  %patient = icmp slt i64 %ticks, 10
  br i1 %patient, label %wait, label %retire
retire:  ; a call that began just now may have counted on this thread
  store atomic i8 0, ptr @ticking seq_cst, align 1
  %late = call i1 @tick()
  br i1 %late, label %resume, label %done
resume:
  %other = atomicrmw xchg ptr @ticking, i8 1 seq_cst
  %alone = icmp eq i8 %other, 0
  br i1 %alone, label %wait, label %done
done:
  ret ptr null
}

; Give up the GIL for a call, and watch it if this is the main thread.
define ptr @tj_release(ptr %context) nounwind {
start:
  %main = call i1 @on_main_thread()
  br i1 %main, label %watch, label %done
watch:
  %outer = load ptr, ptr @watched
  %outer.at = getelementptr i8, ptr %context, i64 136
  store ptr %outer, ptr %outer.at
  store atomic ptr %context, ptr @watched monotonic, align 8
  %ticking = load atomic i8, ptr @ticking monotonic, align 1
  %stopped = icmp eq i8 %ticking, 0
  br i1 %stopped, label %claim, label %done
claim:
  %other = atomicrmw xchg ptr @ticking, i8 1 seq_cst
  %alone = icmp eq i8 %other, 0
  br i1 %alone, label %create, label %done
create:
  %started = call i1 @os_start_thread(ptr @ticker, ptr null, i64 0)
  br i1 %started, label %done, label %unclaim
unclaim:
  store atomic i8 0, ptr @ticking seq_cst, align 1
  br label %done
done:
  %thread = call ptr @PyEval_SaveThread()
  ret ptr %thread
}

; Take the GIL back, and give the call's status. A handler's exception goes before a check that failed in another chunk.
define i32 @tj_acquire(ptr %context, ptr %thread, i32 %status) nounwind {
start:
  call void @PyEval_RestoreThread(ptr %thread)
  %call = load ptr, ptr @watched
  %watched = icmp eq ptr %call, %context
  br i1 %watched, label %unwatch, label %done
unwatch:
  %outer.at = getelementptr i8, ptr %context, i64 136
  %outer = load ptr, ptr %outer.at
  store atomic ptr %outer, ptr @watched monotonic, align 8
  %stopped.at = getelementptr i8, ptr %context, i64 144
  %flag = load i8, ptr %stopped.at
  store i8 0, ptr %stopped.at
  %stopped = icmp ne i8 %flag, 0
  %result = select i1 %stopped, i32 -1, i32 %status
  ret i32 %result
done:
  ret i32 %status
}

define internal ptr @call_of(ptr %context) alwaysinline {
  %call.at = getelementptr i8, ptr %context, i64 120
  %call = load ptr, ptr %call.at
  %itself = icmp eq ptr %call, null
  %result = select i1 %itself, ptr %context, ptr %call
  ret ptr %result
}

define internal i32 @check_signals(ptr %unused) {
  %answer = call i32 @PyErr_CheckSignals()
  ret i32 %answer
}

; Whether this call must stop. If so, the main thread has an exception set.
define i1 @tj_attend(ptr %context) nounwind {
start:
  %call = call ptr @call_of(ptr %context)
  %stopped.at = getelementptr i8, ptr %call, i64 144
  %flag = load atomic i8, ptr %stopped.at acquire, align 1
  %stopped = icmp ne i8 %flag, 0
  br i1 %stopped, label %stop, label %who
who:
  %main = call i1 @on_main_thread()
  br i1 %main, label %handle, label %onward
handle:
  store atomic i8 0, ptr @tj_alarm seq_cst, align 1
  %gil = call i32 @PyGILState_Ensure()
  call void @tj_give_back(ptr %call)
  %thread = call ptr @this_thread()
  %answer = call i32 @on_own_stack(ptr %thread, ptr @check_signals, ptr null)
  call void @PyGILState_Release(i32 %gil)
  %raised = icmp ne i32 %answer, 0
  br i1 %raised, label %mark, label %onward
mark:
  store atomic i8 1, ptr %stopped.at seq_cst, align 1
  store atomic i8 1, ptr @tj_alarm seq_cst, align 1
  br label %stop
stop:
  ret i1 true
onward:
  ret i1 false
}
