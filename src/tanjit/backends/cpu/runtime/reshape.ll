; The strides of a reshaped view in C order, if there is one. From the fastest axis on, the old axes are merged into
; a run of evenly spaced elements for as long as they can be, and each new axis must divide what is left of the run.

define i1 @tj_reshape(i64 %rank, ptr %extents, ptr %strides, i64 %new.rank, ptr %new.extents, ptr %out) nounwind {
start:
  br label %axis
axis:
  %k = phi i64 [%new.rank, %start], [%j, %cut]
  %old.0 = phi i64 [%rank, %start], [%old, %cut]
  %run.0 = phi i64 [1, %start], [%left, %cut]
  %step.0 = phi i64 [0, %start], [%wider, %cut]
  %finished = icmp eq i64 %k, 0
  br i1 %finished, label %yes, label %take
take:
  %j = sub i64 %k, 1
  %n.at = getelementptr i64, ptr %new.extents, i64 %j
  %n = load i64, ptr %n.at
  %empty = icmp sle i64 %n, 0
  br i1 %empty, label %yes, label %fit
fit:
  %old = phi i64 [%old.0, %take], [%i, %merge]
  %run = phi i64 [%run.0, %take], [%longer, %merge]
  %step = phi i64 [%step.0, %take], [%step.1, %merge]
  %rest = urem i64 %run, %n
  %divides = icmp eq i64 %rest, 0
  br i1 %divides, label %cut, label %extend
extend:
  %exhausted = icmp eq i64 %old, 0
  br i1 %exhausted, label %no, label %merge
merge:
  %i = sub i64 %old, 1
  %m.at = getelementptr i64, ptr %extents, i64 %i
  %s.at = getelementptr i64, ptr %strides, i64 %i
  %m = load i64, ptr %m.at
  %s = load i64, ptr %s.at
  %fresh = icmp eq i64 %run, 1
  %step.1 = select i1 %fresh, i64 %s, i64 %step
  %longer = mul i64 %run, %m
  %span = mul i64 %run, %step.1
  %adjacent = icmp eq i64 %span, %s
  %trivial = icmp sle i64 %m, 1
  %joins = or i1 %adjacent, %trivial
  br i1 %joins, label %fit, label %no
cut:
  %out.at = getelementptr i64, ptr %out, i64 %j
  store i64 %step, ptr %out.at
  %left = udiv i64 %run, %n
  %wider = mul i64 %step, %n
  br label %axis
yes:
  ret i1 true
no:
  ret i1 false
}
