import tanjit.errors

tanjit.errors.REPORT_FAULTS = False
