; What compiled code asks of Windows on x86-64. `posix.ll` says what each function is for.

declare ptr @malloc(i64)
declare ptr @VirtualAlloc(ptr, i64, i32, i32)
declare i32 @VirtualFree(ptr, i64, i32)
declare void @GetCurrentThreadStackLimits(ptr, ptr)
declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @CloseHandle(ptr)
declare i32 @GetCurrentThreadId()
declare i32 @SwitchToThread()
declare void @InitializeSRWLock(ptr)
declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare void @InitializeConditionVariable(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeConditionVariable(ptr)
declare i32 @FlsAlloc(ptr)
declare ptr @FlsGetValue(i32)
declare i32 @FlsSetValue(i32, ptr)
declare ptr @CreateWaitableTimerExW(ptr, ptr, i32, i32)
declare i32 @SetWaitableTimer(ptr, ptr, i32, ptr, ptr, i32)
declare i32 @WaitForSingleObject(ptr, i32)
declare void @Sleep(i32)
declare i32 @QueryPerformanceCounter(ptr)
declare i32 @QueryPerformanceFrequency(ptr)

; Memory

; `free` can't take a block of `_aligned_malloc`.
define internal ptr @os_allocate(i64 %size) alwaysinline {
  %spacious = add i64 %size, 64
  %block = call ptr @malloc(i64 %spacious)
  ret ptr %block
}

; Large pages need a privilege that few users have.
define internal void @os_prefer_huge_pages(ptr %pages, i64 %bytes) alwaysinline {
  ret void
}

; Pages that were offered would still count against the memory that all processes may commit.
define internal i1 @os_offer(ptr %pages, i64 %bytes) alwaysinline {
  ret i1 false
}

; Stacks

define internal ptr @os_map_stack(i64 %size, i64 %guard) {
start:
  %base = call ptr @VirtualAlloc(ptr null, i64 %size, i32 8192, i32 1)  ; MEM_RESERVE, PAGE_NOACCESS
  %refused = icmp eq ptr %base, null
  br i1 %refused, label %fail, label %commit
commit:
  %low = getelementptr i8, ptr %base, i64 %guard
  %bytes = sub i64 %size, %guard
  %pages = call ptr @VirtualAlloc(ptr %low, i64 %bytes, i32 4096, i32 4)  ; MEM_COMMIT, PAGE_READWRITE
  %short = icmp eq ptr %pages, null
  br i1 %short, label %undo, label %done
done:
  ret ptr %base
undo:
  call void @os_unmap(ptr %base, i64 %size)
  br label %fail
fail:
  ret ptr null
}

define internal void @os_unmap(ptr %base, i64 %size) alwaysinline {
  call i32 @VirtualFree(ptr %base, i64 0, i32 32768)  ; MEM_RELEASE
  ret void
}

define internal i64 @os_own_stack(ptr %bottom.at) {
  %top.at = alloca i64
  call void @GetCurrentThreadStackLimits(ptr %bottom.at, ptr %top.at)
  %top = load i64, ptr %top.at
  %bottom = load i64, ptr %bottom.at
  %size = sub i64 %top, %bottom
  ret i64 %size
}

; The bounds are in the thread's environment block, at GS: StackBase, StackLimit and DeallocationStack, which a switch
; of fibers also changes. `__chkstk` touches every page from the limit down to a large frame, and C++ catches an
; exception only in a frame that is within the bounds.
define internal void @os_change_stack(ptr %old, ptr %new) {
  call void @change_bound(ptr %old, ptr %new, i64 0, i64 8)
  call void @change_bound(ptr %old, ptr %new, i64 1, i64 16)
  call void @change_bound(ptr %old, ptr %new, i64 2, i64 5240)
  ret void
}

define internal void @change_bound(ptr %old, ptr %new, i64 %k, i64 %offset) alwaysinline {
  %field = inttoptr i64 %offset to ptr addrspace(256)
  %old.at = getelementptr i64, ptr %old, i64 %k
  %new.at = getelementptr i64, ptr %new, i64 %k
  %before = load volatile i64, ptr addrspace(256) %field
  %after = load i64, ptr %new.at
  store i64 %before, ptr %old.at
  store volatile i64 %after, ptr addrspace(256) %field
  ret void
}

; Threads

define internal i1 @os_start_thread(ptr %function, ptr %argument, i64 %stack) noinline {
start:
  ; STACK_SIZE_PARAM_IS_A_RESERVATION
  %handle = call ptr @CreateThread(ptr null, i64 %stack, ptr %function, ptr %argument, i32 65536, ptr null)
  %started = icmp ne ptr %handle, null
  br i1 %started, label %detach, label %done
detach:
  call i32 @CloseHandle(ptr %handle)
  br label %done
done:
  ret i1 %started
}

define i64 @os_thread() nounwind alwaysinline {
  %id = call i32 @GetCurrentThreadId()
  %self = zext i32 %id to i64
  ret i64 %self
}

define internal void @os_yield() alwaysinline {
  call i32 @SwitchToThread()
  ret void
}

define internal void @os_init_mutex(ptr %mutex) alwaysinline {
  call void @InitializeSRWLock(ptr %mutex)
  ret void
}

define internal void @os_lock(ptr %mutex) alwaysinline {
  call void @AcquireSRWLockExclusive(ptr %mutex)
  ret void
}

define internal void @os_unlock(ptr %mutex) alwaysinline {
  call void @ReleaseSRWLockExclusive(ptr %mutex)
  ret void
}

define internal void @os_init_condition(ptr %condition) alwaysinline {
  call void @InitializeConditionVariable(ptr %condition)
  ret void
}

define internal void @os_wait(ptr %condition, ptr %mutex) alwaysinline {
  call i32 @SleepConditionVariableSRW(ptr %condition, ptr %mutex, i32 -1, i32 0)
  ret void
}

define internal void @os_signal(ptr %condition) alwaysinline {
  call void @WakeConditionVariable(ptr %condition)
  ret void
}

; Only a fiber's variables have a function for their end. A thread that makes no fibers counts as one.
define internal void @os_new_local(ptr %key.at, ptr %end) alwaysinline {
  %key = call i32 @FlsAlloc(ptr %end)
  store i32 %key, ptr %key.at
  ret void
}

define internal ptr @os_local(i64 %key) alwaysinline {
  %index = trunc i64 %key to i32
  %value = call ptr @FlsGetValue(i32 %index)
  ret ptr %value
}

define internal void @os_set_local(i64 %key, ptr %value) alwaysinline {
  %index = trunc i64 %key to i32
  call i32 @FlsSetValue(i32 %index, ptr %value)
  ret void
}

; Time

; `Sleep` rounds up to ticks of 16 ms. A finer timer came in 2018.
define void @os_sleep(i32 %microseconds) nounwind {
start:
  %due.at = alloca i64
  ; CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS
  %timer = call ptr @CreateWaitableTimerExW(ptr null, ptr null, i32 2, i32 2031619)
  %none = icmp eq ptr %timer, null
  br i1 %none, label %coarse, label %fine
fine:
  %wide = zext i32 %microseconds to i64
  %due = mul i64 %wide, -10  ; from now, in units of 100 ns
  store i64 %due, ptr %due.at
  call i32 @SetWaitableTimer(ptr %timer, ptr %due.at, i32 0, ptr null, ptr null, i32 0)
  call i32 @WaitForSingleObject(ptr %timer, i32 -1)
  call i32 @CloseHandle(ptr %timer)
  ret void
coarse:
  %milliseconds = udiv i32 %microseconds, 1000
  call void @Sleep(i32 %milliseconds)
  ret void
}

define i64 @os_nanoseconds() nounwind {
  %ticks.at = alloca i64
  %rate.at = alloca i64
  call i32 @QueryPerformanceCounter(ptr %ticks.at)
  call i32 @QueryPerformanceFrequency(ptr %rate.at)
  %ticks = load i64, ptr %ticks.at
  %rate = load i64, ptr %rate.at
  %seconds = udiv i64 %ticks, %rate
  %left = urem i64 %ticks, %rate
  %whole = mul i64 %seconds, 1000000000
  %scaled = mul i64 %left, 1000000000
  %rest = udiv i64 %scaled, %rate
  %now = add i64 %whole, %rest
  ret i64 %now
}
