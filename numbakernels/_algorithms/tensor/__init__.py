"""Operations that move or map elements rather than reduce windows."""
